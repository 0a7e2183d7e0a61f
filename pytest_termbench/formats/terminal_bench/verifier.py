"""Running `tests/test.sh`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from pytest_termbench.formats.terminal_bench.folders import OPEN_FOLDER
from pytest_termbench.formats.terminal_bench.reward import (
    REWARD_FILES,
    REWARD_FOLDER,
    Reward,
    parse_reward,
    read_reward,
)
from pytest_termbench.values.evidence import CommandResult
from pytest_termbench.values.tree import ROOT, Entry, Tree
from pytest_termbench.workspace.blame import confirm_alive
from pytest_termbench.workspace.protocol import Workspace

TESTS = "/tests"
OUTPUT_LIMIT = 256 * 1024

_WITNESS = "/logs/.witness"
_OUTPUT = "test-stdout.txt"
# By path and from bash, which also runs a script whose first line is no shebang.
_COMMAND = (
    f'TERMBENCH_BASH_ENV="${{BASH_ENV-}}" BASH_ENV={_WITNESS} {TESTS}/test.sh '
    f"217>&2 >{REWARD_FOLDER}/{_OUTPUT} 2>&1; exit"
)
_ECHOES_A_REWARD = re.compile(rf"\s*echo \"?([01])\"? *> *{REWARD_FOLDER}/reward\.txt\s*")
_WRITES_NOTHING = re.compile(r"(?:exit|return|true|:|\[\[?|(?:builtin |__termbench_witness )?(?:echo|printf))(?: |$)")


@dataclass(frozen=True)
class VerifierRun:
    result: CommandResult
    output: str
    reward: Reward
    folder: Tree
    """What was in the reward folder when it ended."""

    def was_cut_short(self, script: str) -> bool:
        """Return True if test.sh ended before it gave a reward, so that any that is there is another's."""
        code, events = self.result.exit_code, self.result.stderr
        if not code or b"\0reward." in events:
            return False
        if 128 < code <= 192 and "kill 0" not in script:
            return True
        writes = re.findall(r"(?m)^[^#\n]*reward\.(?:txt|json).*", script)
        echoes = [_ECHOES_A_REWARD.fullmatch(line) for line in writes]
        return b"\0watching" in events and all(echoes) and any(echo and echo[1] == "1" for echo in echoes)

    @property
    def wrote_json(self) -> bool:
        return b"\0reward.json" in self.result.stderr

    @property
    def last_written_reward(self) -> Reward | None:
        """Return the reward that the script was seen to write, if it ran nothing later that could have changed it."""
        if self.result.truncated and len(self.result.stderr) >= OUTPUT_LIMIT // 2:
            return None
        for kind, text in reversed(self._events):
            if kind in REWARD_FILES:
                reward = parse_reward(kind, text)
                return reward if reward.parts else None
            if kind != "failed" and (not _WRITES_NOTHING.match(text) or re.search(r"[>`]|[$<]\(", text)):
                break
        return None

    def outputs(self) -> Iterator[str]:
        """Yield all that tells how the run went, as a script may send its output to a file or nowhere."""
        yield self.output
        for name, entry in self.folder.entries.items():
            if name != _OUTPUT and entry.data:
                yield entry.data[-OUTPUT_LIMIT:].decode(errors="replace")
        for kind, text in self._events:
            if kind in ("missing", "failed"):
                yield f"{text}: command not found" if kind == "missing" else f"failed: {' '.join(text.split())}"

    @property
    def _events(self) -> list[tuple[str, str]]:
        return [event.partition(" ")[::2] for event in self.result.stderr.decode(errors="replace").split("\0")[1:]]


@dataclass(frozen=True)
class Verifier:
    timeout: float
    user: str | None
    env: Mapping[str, str]

    script: ClassVar[str] = "test.sh"
    writes_reward: ClassVar[bool] = True
    reads_profile: ClassVar[bool] = False

    def run(self, workspace: Workspace) -> VerifierRun:
        """Run test.sh, which must be in place, and fetch the reward folder."""
        witness = Entry.file(Path(__file__).with_name("witness.bash").read_bytes())
        workspace.upload(_WITNESS, Tree({ROOT: witness}), user="root", replace=True)
        set_reward_files(workspace, {_OUTPUT: Entry.file("", 0o666)})
        result = self.command(workspace, _COMMAND)
        folder = workspace.download(REWARD_FOLDER, wanted=(*REWARD_FILES, _OUTPUT))
        reward = read_reward(folder)
        if not reward.value:
            confirm_alive(workspace)
        return VerifierRun(result, self._output(workspace, folder.entries.get(_OUTPUT)), reward, folder)

    def command(self, workspace: Workspace, command: str) -> CommandResult:
        user = self.user or workspace.image_user
        return workspace.run(command, timeout=self.timeout, user=user, env=self.env, output_limit=OUTPUT_LIMIT)

    def after_the_agent(self, workspace: Workspace) -> Self:
        """Return the verifier as it is to run on what the agent has left."""
        return self

    def _output(self, workspace: Workspace, entry: Entry | None) -> str:
        if entry is None or entry.kind != "file":
            return ""
        if entry.data is not None:
            return shortened(entry.data)
        ends = "; ".join(f"{end} -c {OUTPUT_LIMIT} {REWARD_FOLDER}/{_OUTPUT}" for end in ("head", "tail"))
        return shortened(workspace.run(ends, timeout=self.timeout, user="root", output_limit=2 * OUTPUT_LIMIT).stdout)


def shortened(output: bytes) -> str:
    """Return a verifier's output as text, without its middle if it is long."""
    if len(output) > OUTPUT_LIMIT:
        output = b"\n[... cut ...]\n".join([output[: OUTPUT_LIMIT // 2], output[-OUTPUT_LIMIT // 2 :]])
    return output.decode(errors="replace")


def set_reward_files(workspace: Workspace, files: Mapping[str, Entry]) -> None:
    """Put these files in the reward folder, and remove any other reward from it."""
    workspace.upload(REWARD_FOLDER, Tree({ROOT: OPEN_FOLDER, **files}), user="root")
    for name in REWARD_FILES:
        if name not in files:
            workspace.upload(f"{REWARD_FOLDER}/{name}", Tree(), user="root", replace=True)
