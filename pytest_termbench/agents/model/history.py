"""The messages that a model is sent, and how they are kept inside its context window."""

import json
from dataclasses import dataclass, field
from typing import Any

from pytest_termbench.agents.model.prompts import FORGOTTEN, SHORTENED
from pytest_termbench.agents.model.request import Message

_STUB = 200
"""Characters that an old result keeps of each stream."""


@dataclass
class Turn:
    """A reply and our answers to it. They stay or go together, as servers refuse a result without its call."""

    assistant: Message
    results: dict[str, dict[str, Any]] = field(default_factory=dict)
    nudge: str | None = None

    def messages(self) -> list[Message]:
        results = [
            {"role": "tool", "tool_call_id": call_id, "content": json.dumps(result, ensure_ascii=False)}
            for call_id, result in self.results.items()
        ]
        return [self.assistant, *results, *([{"role": "user", "content": self.nudge}] if self.nudge else [])]

    def shorten(self, limit: int) -> None:
        for result in self.results.values():
            for stream in result.keys() & {"stdout", "stderr"}:
                result[stream] = shortened(result[stream], limit)


class History:
    """Sizes are in characters, since only the server knows its tokenizer."""

    def __init__(self, system: str, prompt: str) -> None:
        self._system = system
        self._prompt = prompt
        self._forgot = False
        self.turns: list[Turn] = []

    def messages(self) -> list[Message]:
        return [*self._opening(), *(message for turn in self.turns for message in turn.messages())]

    def shrink(self, target: int) -> bool:
        """Get under `target` if that can be done, and say whether anything went. The task itself always stays."""
        room = max(target - size(self._opening()), 0)
        sizes = [size(turn.messages()) for turn in self.turns]
        before = sum(sizes)
        if before <= room:
            return False
        # The newest output matters most, but one flood should not push out all that came before it.
        newest, limit = self.turns[-1], room // 2
        while sizes[-1] > room // 2 and limit > 0:
            limit = limit * 3 // 4
            newest.shorten(max(limit, _STUB))
            sizes[-1] = size(newest.messages())
        for index, turn in enumerate(self.turns[:-1]):
            if sum(sizes) > room:
                turn.shorten(_STUB)
                sizes[index] = size(turn.messages())
        while sum(sizes) > room and (len(sizes) > 1 or sum(sizes) == before):
            del self.turns[0], sizes[0]
            self._forgot = True
        return True

    def _opening(self) -> list[Message]:
        system = f"{self._system}\n\n{FORGOTTEN}" if self._forgot else self._system
        return [{"role": "system", "content": system}, {"role": "user", "content": self._prompt}]


def size(messages: list[Message]) -> int:
    return sum(len(value if isinstance(value, str) else str(value)) for part in messages for value in part.values())


def shortened(text: str, limit: int) -> str:
    """Its head and tail."""
    if len(text) <= limit + len(SHORTENED) + 2:
        return text
    return f"{text[: limit // 2]}\n{SHORTENED}\n{text[-(limit // 2) :]}"
