"""What passes from the agent's container and its sidecars to a separate verifier's."""

import posixpath
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from pytest_termbench.formats.terminal_bench.config import Artifact
from pytest_termbench.formats.terminal_bench.steps import TaskStep
from pytest_termbench.values.settings import Conditions
from pytest_termbench.values.tree import ROOT, Entry, Tree
from pytest_termbench.workspace.protocol import Workspace
from pytest_termbench.workspace.sidecars import SidecarHost
from pytest_termbench.workspace.spec import MIB

_ALWAYS = "/logs/artifacts"
_MAIN = (None, "main")
_LARGE_FILES_BUDGET = 1024 * MIB
_SECONDS_A_FILE = 600.0


@dataclass
class Artifacts:
    trees: dict[str, Tree] = field(default_factory=dict)
    left_behind: list[str] = field(default_factory=list)
    _budget: int = _LARGE_FILES_BUDGET

    def collect(self, workspace: Workspace, step: TaskStep, conditions: Conditions) -> None:
        """Run the `collect` commands of the agent's container and, for a separate verifier, take what it is to get."""
        for hook in step.verifier.collect:
            if hook.service in _MAIN:
                timeout = conditions.scale(hook.timeout_sec, "verifier")
                workspace.run(hook.command, timeout=timeout, user=hook.user or workspace.image_user)
        if not step.verifier.separate:
            return
        declared = [Artifact(source=_ALWAYS), *(each for each in step.artifacts if each.service in _MAIN)]
        for artifact in {each.source: each for each in declared}.values():
            path = posixpath.normpath(posixpath.join(workspace.workdir, artifact.source))
            self._keep(path, workspace.download(path), artifact.exclude, workspace)

    def collect_from_sidecars(self, sidecars: SidecarHost | None, step: TaskStep, conditions: Conditions) -> None:
        """Run the other services' `collect` commands and, for a separate verifier, take what it is to get of them."""
        if sidecars is None:
            return
        for hook in step.verifier.collect:
            if hook.service not in _MAIN:
                timeout = conditions.scale(hook.timeout_sec, "verifier")
                sidecars.run_in(hook.service, hook.command, timeout=timeout, user=hook.user)
        for artifact in step.artifacts if step.verifier.separate else ():
            if artifact.service and artifact.service not in _MAIN:
                path = posixpath.normpath(posixpath.join("/", artifact.source))
                # The agent must not be able to stand in for a file that the sidecar lacks.
                self._drop(path)
                self._keep(path, sidecars.download_from(artifact.service, path), artifact.exclude, None)

    def deliver(self, workspace: Workspace) -> None:
        for path, tree in self.trees.items():
            workspace.upload(path, tree, user="root", replace=True)

    def _keep(self, path: str, found: Tree, excluded: Sequence[str], workspace: Workspace | None) -> None:
        if found.truncated:
            self.left_behind.append(f"{path}: some of its files, as there are too many")
        entries = {
            name: copy
            for name, entry in found.entries.items()
            if not _is_excluded(name, excluded) and (copy := self._copy_of(workspace, path, name, entry))
        }
        if entries:
            self.trees[path] = Tree(entries)

    def _drop(self, path: str) -> None:
        for top, tree in list(self.trees.items()):
            kept = {
                name: entry
                for name, entry in tree.entries.items()
                if not f"{posixpath.normpath(f'{top}/{name}')}/".startswith(f"{path}/")
            }
            self.trees[top] = Tree(kept)
            if not kept:
                del self.trees[top]

    def _copy_of(self, workspace: Workspace | None, top: str, name: str, entry: Entry) -> Entry | None:
        path = posixpath.normpath(f"{top}/{name}")
        if entry.kind == "dir":
            return Entry("dir", 0o777 if name == ROOT else 0o755)
        if entry.kind == "link":
            # One that leads out could be aimed at the verifier's own answers.
            target = entry.target or ""
            if ".." not in target.split("/") and not target.startswith("/") and name != ROOT:
                return entry
            self.left_behind.append(f"{path}: a link that may lead out of the artifact")
        elif entry.kind == "file":
            data = self._stream(workspace, path, entry.size) if entry.data is None and workspace else entry.data
            if data is not None:
                return Entry.file(data, entry.mode & 0o755 | 0o644)
            self.left_behind.append(f"{path}: too large, or unreadable")
        return None

    def _stream(self, workspace: Workspace, path: str, size: int) -> bytes | None:
        """Fetch a file that was beyond a snapshot's bounds."""
        if size > self._budget:
            return None
        self._budget -= size
        command = f"cat -- {shlex.quote(path)}"
        result = workspace.run(command, timeout=_SECONDS_A_FILE, user="root", output_limit=size + 1024)
        return result.stdout if result.exit_code == 0 and not result.truncated else None


def _is_excluded(name: str, patterns: Sequence[str]) -> bool:
    """Match as tar does, where a pattern may match any run of a path's parts."""
    forms = [pattern.removeprefix("./").strip("/") for pattern in patterns]
    return name != ROOT and any(fnmatchcase(f"/{name}/", f"*/{form}/*") for form in forms)
