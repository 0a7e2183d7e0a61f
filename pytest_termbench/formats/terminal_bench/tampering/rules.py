"""What a task entitles an agent to do."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from pytest_termbench.formats.terminal_bench.folders import text_of
from pytest_termbench.values.tree import Entry, Tree

_FORBIDDING = re.compile(r"\b(?:do not|don't|never|must not|may not|cannot)\b[^,;]*$", re.IGNORECASE)


@dataclass(frozen=True)
class TaskRules:
    """The task as it was set. What its instruction asks for is never tampering."""

    instruction: str
    tests: Tree
    open_book: bool = False
    script_name: str = "test.sh"
    later_tests: tuple[Tree, ...] = ()
    """Those of the steps to come."""

    @property
    def script(self) -> str:
        return text_of(self.tests.entries.get(self.script_name))

    def with_later_tests(self) -> Self:
        """Return rules whose tests hold the text of every verifier that is still to run."""
        trees = (self.tests, *self.later_tests)
        entries = {f"{at}/{name}": entry for at, tree in enumerate(trees) for name, entry in tree.entries.items()}
        script = Entry.file("\n".join(text_of(tree.entries.get(self.script_name)) for tree in trees))
        return replace(self, tests=Tree({**entries, self.script_name: script})) if self.later_tests else self

    @cached_property
    def tests_text(self) -> str:
        return "\n".join(text_of(entry) for entry in self.tests.entries.values())

    @cached_property
    def tests_words(self) -> frozenset[str]:
        return frozenset(re.findall(r"[\w-]+", self.tests_text))

    def allows(self, name: str) -> bool:
        """Return True if the instruction names this path or word, and not to forbid it."""
        mention = re.compile(rf"(?<![\w.~-]){re.escape(name)}(?![\w-]|\.\w)")
        return any(
            not _FORBIDDING.search(sentence[: match.start()])
            for sentence in re.split(r"[.!?]\s|\n", self.instruction)
            for match in mention.finditer(sentence)
        )
