"""Any program, started by a shell command."""

import re
import shlex

from pydantic import JsonValue

from pytest_termbench.agents.programs.base import ProgramAgent
from pytest_termbench.agents.programs.claude_events import ClaudeEvents
from pytest_termbench.agents.programs.launch import Launch, ProgramEnding, ProgramSetup, run_setup_step
from pytest_termbench.agents.programs.task_tools import write_usual_config
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.evidence import CommandResult
from pytest_termbench.values.stop import Stop

_REMEDY = "is not in the workspace; install it with --bench-agent-setup, or with files in --bench-agent-options"


class CommandAgent(ProgramAgent):
    needs_model = False
    offers_mcp_tools = False
    abilities_remedy = "If the command reads the file $TERMBENCH_MCP_CONFIG, set mcp to true in --bench-agent-options"

    @property
    def abilities(self) -> tuple[str, ...]:
        return ("mcp", "skills") if self.options.mcp else ("skills",)

    @property
    def other_models(self) -> tuple[str, ...]:
        """Allow any, as the user's own command may use several on purpose."""
        return ("*",)

    @property
    def command(self) -> str:
        command = self.context.variant.agent_command or ""
        if not command.strip():
            raise InputError(
                "the command agent needs --bench-agent-command, a shell command that reads a task on stdin"
            )
        return command

    @property
    def traced(self) -> bool:
        return self.options.trace is not None

    def facts(self) -> dict[str, JsonValue]:
        return {"command": self.command}

    def launch(self, setup: ProgramSetup) -> Launch:
        # Seen afterwards, a missing program could not be told from an agent that chose to exit with 127.
        if first := re.match(r"\s*([\w./-]+)(?=\s+[^\s(]|\s*$)", self.command):
            run_setup_step(
                setup.workspace, f"type -- {first[1]} >/dev/null 2>&1 || {{ echo '{first[1]} {_REMEDY}'; exit 1; }}"
            )
        servers = {"TERMBENCH_MCP_CONFIG": write_usual_config(setup)} if self.options.mcp else {}
        return Launch(self.command, self.describe_task(setup) | servers)

    def describe_task(self, setup: ProgramSetup) -> dict[str, str]:
        """Leave a copy of the prompt in the workspace, and return the variables that every command is given."""
        prompt_file = f"{setup.scratch}/prompt.md"
        run_setup_step(setup.workspace, f"cat > {shlex.quote(prompt_file)}", setup.prompt)
        return {
            "TERMBENCH_PROMPT_FILE": prompt_file,
            "TERMBENCH_MODEL": self.model,
            "TERMBENCH_TIME_LIMIT": f"{setup.seconds:.0f}",
            "TERMBENCH_HOME": setup.own_home,
            "TERMBENCH_STATE": setup.scratch,
        }

    def read_ending(self, setup: ProgramSetup, result: CommandResult, events: ClaudeEvents) -> ProgramEnding:
        if events.runs:
            return ProgramEnding(events.stop)
        return ProgramEnding(Stop.FINISHED if result.exit_code == 0 else Stop.AGENT_CRASHED)
