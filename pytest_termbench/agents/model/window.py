"""What is known of a model's context window during one attempt. Nothing carries over, so order changes no score."""

from pytest_termbench.agents.model.reply import Reply

_SMALLEST = 256
_CHARACTERS_PER_TOKEN = 3.0
_SLACK = 2


class Window:
    def __init__(self, tokens: int | None) -> None:
        self._tokens = tokens
        self._too_large: int | None = None
        self._characters_per_token = _CHARACTERS_PER_TOKEN
        self._last = (0, 0)
        self.truncating = False
        """The server seems to drop input without saying so."""

    def room(self, cap: int | None) -> int | None:
        """How many characters of history leave space for a reply, if anything is known."""
        limits = [] if self._too_large is None else [self._too_large * 0.8]
        if self._tokens:
            reserve = min(cap or min(self._tokens // 4, 8192), self._tokens // 2)
            limits.append((self._tokens - reserve) * self._characters_per_token)
        return int(min(limits)) if limits else None

    def overflowed(self, size: int, tokens: int | None) -> None:
        """The server refused a history of this size, and may have said what it can hold."""
        self._tokens = tokens or self._tokens
        # Output that tokenizes badly can overflow a history that is short in characters, so trust a named size more.
        if self._tokens:
            self._characters_per_token = min(self._characters_per_token, size / self._tokens)
        else:
            self._too_large = size

    def shortened(self) -> None:
        """Counts from before and after say nothing of the server."""
        self._last = (0, 0)

    def measured(self, size: int, reply: Reply) -> None:
        """Learn from how many tokens the server counted in a history of this size."""
        counted = reply.usage.input_tokens
        if not counted or counted < _SMALLEST:
            return
        last_size, last_counted = self._last
        stalled = size > last_size and counted <= last_counted
        self.truncating |= stalled or (self.is_edge(counted) and (size > 5 * counted or not _said_anything(reply)))
        self._characters_per_token = min(size / counted, 4.0)
        self._last = (size, counted)

    def swallowed(self, reply: Reply) -> bool:
        """The prompt took exactly the whole window and nothing came back: Ollama's way to overflow."""
        return not _said_anything(reply) and self.is_edge(reply.usage.input_tokens or 0)

    def filled_by_prompt(self, reply: Reply, cap: int | None) -> bool:
        """The reply was cut by the window's end, not by the cap or its own length, so asking again is no use."""
        prompt, output = reply.usage.input_tokens or 0, reply.usage.output_tokens or 0
        at_edge = any(self.is_edge(prompt + output + slack) for slack in range(-_SLACK, _SLACK + 1))
        return reply.cut_off and at_edge and output < prompt and output != cap

    def is_edge(self, tokens: int) -> bool:
        """This is the window's size or, where that is not known, a size that windows have."""
        return tokens == self._tokens or tokens == 512 or (tokens > 0 and tokens % 1024 == 0)


def _said_anything(reply: Reply) -> bool:
    return bool(reply.text or reply.reasoned or reply.calls)
