"""Filling a task's templates from the host's variables, as far as the user allows."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop

_WHOLE = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}", re.DOTALL)
_INSIDE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")


@dataclass(frozen=True)
class HostVariables:
    """A host variable that the user has not allowed counts as unset."""

    allowed: Collection[str]
    withheld: set[str] = field(default_factory=set)
    """Those that are set, and in whose place the task got its own default."""

    def fill(self, table: str, templates: Mapping[str, str]) -> dict[str, str]:
        """Fill each value that is `${NAME}` or `${NAME:-default}` as a whole."""
        return {
            name: self._value(f"{table}.{name}", found) if (found := _WHOLE.fullmatch(text)) else text
            for name, text in templates.items()
        }

    def fill_inside(self, key: str, text: str) -> str:
        return _INSIDE.sub(lambda found: self._value(key, found), text)

    def notes(self) -> list[str]:
        return [
            f"the task got its default for {name}, as --bench-allow-env does not name it"
            for name in sorted(self.withheld)
        ]

    def _value(self, key: str, template: re.Match[str]) -> str:
        name, default = template.groups()
        if name in self.allowed and name in os.environ:
            return os.environ[name]
        if default is None:
            remedy = "it is not set" if name in self.allowed else f"allow that with --bench-allow-env {name}"
            raise AttemptError(Stop.SETUP_FAILED, f"task.toml: {key} reads the host variable {name}; {remedy}")
        if name in os.environ:
            self.withheld.add(name)
        return str(default)
