"""The workspace seam."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, Protocol

from pytest_termbench.values.evidence import CommandResult
from pytest_termbench.values.tree import Tree

if TYPE_CHECKING:  # Collection needs none of these.
    from pytest_termbench.workspace.process import Process, Stamp
    from pytest_termbench.workspace.spec import WorkspaceSpec

OnOutput = Callable[[Literal["stdout", "stderr"], bytes], None]


class Workspace(Protocol):
    """A fresh Linux system for one attempt. Relative paths start at `workdir`.

    Once it is lost, every method raises what `blame` returns: `WorkspaceDestroyedError` on evidence that it was
    wrecked from inside, and otherwise `AttemptError`. A command's `timeout` and `seconds` leave out pauses of the
    workspace. More members are optional: `paused`, the seconds for which it has been held up while a request
    waited; `hand_over()`, which is called just before the agent starts; `start_watching(watch)` with
    `stop_watching()`, which returns what was `Observed`; `new_shell(user)`; `image_healthcheck`, as in an image's
    configuration; and `close_if_room_is_scarce()`, which is called once only another workspace is still needed.
    """

    @property
    def workdir(self) -> str: ...

    @property
    def image(self) -> str:
        """The identity of what is really running, for the record."""

    @property
    def image_user(self) -> str:
        """The image's own user: `root` unless it names another."""

    def shell(self, command: str, *, timeout: float) -> CommandResult:
        """Run in the persistent bash, whose directory, variables and functions last from call to call."""

    def run(
        self,
        command: str,
        *,
        timeout: float,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        stdin: bytes = b"",
        on_output: OnOutput | None = None,
        output_limit: int | None = None,
    ) -> CommandResult:
        """Run in a new bash that owes nothing to earlier commands. `on_output` sees the streams uncut, as they come.

        Like `shell`, it returns when the command does, whatever that left in the background, and a time-out
        ends all that the command started.
        """

    def upload(self, path: str, tree: Tree, *, user: str | None = None, replace: bool = False) -> None:
        """Put `tree` at `path`, making parents. `replace` first removes whatever is there, following no link."""

    def download(self, path: str = ".", *, contents: bool = True, wanted: Sequence[str] = ()) -> Tree:
        """Return a bounded snapshot of a file or folder, whatever its modes. No link is followed.

        With `contents`, files come with their bytes while the bounds allow, the `wanted` paths first.
        """

    def survey(self, patterns: Sequence[str]) -> Mapping[str, Stamp]:
        """Return stamps by path. Patterns are absolute, and `*` is the only wildcard."""

    def processes(self) -> Sequence[Process]:
        """Return all that are alive, but for the supervisor and the shell."""

    def stop_agent(self, *, keep_services: bool) -> None:
        """End the shell, any running command and, unless `keep_services`, all that earlier ones left running."""

    def tunnel(self, host_port: int) -> int:
        """Return a loopback port in the workspace that leads to this loopback port on the host, network or not."""

    def close(self) -> None: ...


class Backend(Protocol):
    """Makes workspaces. Built as `Backend(say)`, where `say` shows a line of progress to the user.

    The optional member `abilities` lists which of a spec's `as_root`, `disks`, `services`, `compose`,
    `network_policy` and `gpus` it honours. It is never given a spec that sets another of these.
    """

    @property
    def name(self) -> str: ...

    def check(self) -> None:
        """Raise `AttemptError`, naming the remedy, if no workspace could start on this machine."""

    def start(self, spec: WorkspaceSpec) -> Workspace:
        """Start one, first building its image if no worker has. Refuse by name what this back end cannot do."""

    def close(self) -> None:
        """Wait until every closed workspace is gone."""
