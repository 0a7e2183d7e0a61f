"""The back end's class, which imports the SDK only once the set-up is known to be sound."""

from __future__ import annotations

import importlib.metadata
import os
from typing import TYPE_CHECKING

from pytest_termbench.support.secrets import DAYTONA_VARIABLES
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.cache import Memo, Say
from pytest_termbench.workspace.protocol import Workspace
from pytest_termbench.workspace.services import ABILITIES
from pytest_termbench.workspace.spec import WorkspaceSpec

if TYPE_CHECKING:
    from pytest_termbench.workspace.daytona.sandboxes import Sandboxes

URL_VARIABLE = "DAYTONA_V2_API_URL"
_INSTALL = "pip install 'pytest-termbench[daytona]'"
_OLDEST_SDK = (2, 17)
_UNPROVEN = (
    "the daytona back end has not yet been run against Daytona's service, only against a stand-in. "
    "`termbench doctor --workspace daytona` tries it on your account"
)
_said: Memo[None] = Memo()
"""For the whole process, in which the install of an agent program opens a second back end."""


class DaytonaBackend:
    name = "daytona"
    abilities = frozenset(ABILITIES)

    def __init__(self, say: Say) -> None:
        self._say = say
        self._connection: Memo[Sandboxes] = Memo()
        self._sandboxes: Sandboxes | None = None

    @property
    def left_behind(self) -> list[str]:
        """The sandboxes that `close` did not see go."""
        return sorted(self._sandboxes.undeleted) if self._sandboxes else []

    def check(self) -> None:
        self._connection.get("service", self._connect)

    def start(self, spec: WorkspaceSpec) -> Workspace:
        return self._connection.get("service", self._connect).start(spec)

    def close(self) -> None:
        """End every workspace and every start that is under way. None can start afterwards."""
        if self._sandboxes:
            self._sandboxes.close()

    def _connect(self) -> Sandboxes:
        if problem := _sdk_problem() or _variables_problem():
            raise AttemptError(Stop.WORKSPACE_FAILED, problem, fatal=True)
        from pytest_termbench.workspace.daytona.sandboxes import Sandboxes
        from pytest_termbench.workspace.daytona.service import Service

        service = Service()
        self._sandboxes = Sandboxes(service, self._say, lambda line: self._say_once(service.url, line))
        self._say_once(service.url, _UNPROVEN)
        return self._sandboxes

    def _say_once(self, url: str, line: str) -> None:
        _said.get((url, line), lambda: self._say(line))


def is_set(variable: str) -> bool:
    return bool(os.environ.get(variable, "").strip())


def _sdk_problem() -> str | None:
    try:
        version = importlib.metadata.version("daytona")
    except importlib.metadata.PackageNotFoundError:
        return f"the daytona back end needs Daytona's SDK: {_INSTALL}"
    number = tuple(int(part) for part in version.split(".")[:2] if part.isdecimal())
    if _OLDEST_SDK <= number < (3,):
        return None
    harbor = ". Harbor's own Daytona support needs 0.x, so keep the two in separate environments" * (number < (1,))
    return f"the daytona back end needs version 2 of Daytona's SDK, 2.17 or later, not {version}: {_INSTALL}{harbor}"


def _variables_problem() -> str | None:
    if is_set("DAYTONA_API_URL") and not is_set(URL_VARIABLE):
        return (
            "DAYTONA_API_URL is set, but version 2 of Daytona's SDK ignores it and would send your key to Daytona's "
            f"cloud. Set {URL_VARIABLE} to the address that you mean, or unset DAYTONA_API_URL to use the cloud"
        )
    if not any(map(is_set, DAYTONA_VARIABLES)):
        return "the daytona back end needs a key: set DAYTONA_API_KEY"
    return None
