"""Running `run-tests.sh`, in a shell like the terminal that Terminal-Bench 1 gives it."""

import shlex
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from pytest_termbench.formats.terminal_bench.verifier import TESTS, Verifier, VerifierRun, shortened
from pytest_termbench.formats.terminal_bench.version_1.results import read_output
from pytest_termbench.values.evidence import CommandResult
from pytest_termbench.values.tree import Tree
from pytest_termbench.workspace.blame import confirm_alive
from pytest_termbench.workspace.protocol import Workspace
from pytest_termbench.workspace.spec import MIB

# The verdict is read from the output, so enough is kept for the summary of any test suite.
_OUTPUT_LIMIT = 16 * MIB


def as_in_a_terminal(command: str) -> str:
    """Return a command that first reads the user's profile and .bashrc, where images activate their tools.

    A profile may reset PATH, so the image's is added again. The functions that they define stay behind.
    """
    unexport = "\\builtin export -fn $(\\builtin compgen -A function)"
    last = f'{unexport}; \\exec "$BASH" -c {shlex.quote(command)} >&218 2>&218 218>&-'
    interactive = f'PATH=$PATH:$TERMBENCH_PATH; unset TERMBENCH_PATH; \\exec "$BASH" -ic {shlex.quote(last)}'
    return f'TERMBENCH_PATH=$PATH "$BASH" -lc {shlex.quote(interactive)} 218>&1 >/dev/null 2>&1'


@dataclass(frozen=True)
class Version1Verifier(Verifier):
    parser: str = "pytest"
    same_shell: bool = False
    shell_state: str = ""
    """Commands that restore the directory and variables of the agent's shell."""

    script: ClassVar[str] = "run-tests.sh"
    writes_reward: ClassVar[bool] = False
    reads_profile: ClassVar[bool] = True

    def run(self, workspace: Workspace) -> VerifierRun:
        result = self.command(workspace, f'"$BASH" {TESTS}/{self.script}')
        reward = read_output(self.parser, result.stdout.decode(errors="replace"))
        if not reward.value:
            confirm_alive(workspace)
        return VerifierRun(result, shortened(result.stdout), reward, Tree())

    def command(self, workspace: Workspace, command: str) -> CommandResult:
        whole = as_in_a_terminal(f"{self.shell_state}\n{command}")
        return workspace.run(whole, timeout=self.timeout, user=self.user, env=self.env, output_limit=_OUTPUT_LIMIT)

    def after_the_agent(self, workspace: Workspace) -> Self:
        if not self.same_shell:
            return self
        state = workspace.shell("builtin export -p; builtin printf 'cd %q' \"$PWD\"", timeout=self.timeout)
        # The agent's shell has not read the profile, so its PATH comes before the profile's and not in place of it.
        restore = f"__path=$PATH; eval {shlex.quote(state.stdout.decode(errors='replace'))} &>/dev/null"
        return replace(self, shell_state=f"{restore}; PATH=$PATH:$__path; unset BASH_ENV")
