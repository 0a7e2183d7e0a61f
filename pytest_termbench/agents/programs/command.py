"""Any program, started by a shell command."""

import re
import shlex

from pydantic import JsonValue

from pytest_termbench.agents.programs.base import ProgramAgent
from pytest_termbench.agents.programs.events import ClaudeEvents
from pytest_termbench.agents.programs.job import Ending, Job, Launch, prepare
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.evidence import CommandResult
from pytest_termbench.values.stop import Stop

_REMEDY = "is not in the workspace; install it with --bench-agent-setup, or with files in --bench-agent-options"


class CommandAgent(ProgramAgent):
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

    def launch(self, job: Job) -> Launch:
        prompt_file = f"{job.scratch}/prompt.md"
        prepare(job.site, f"cat > {shlex.quote(prompt_file)}", job.prompt)
        # Seen afterwards, a missing program could not be told from an agent that chose to exit with 127.
        if first := re.match(r"\s*([\w./-]+)(?=\s+[^\s(]|\s*$)", self.command):
            prepare(job.site, f"type -- {first[1]} >/dev/null 2>&1 || {{ echo '{first[1]} {_REMEDY}'; exit 1; }}")
        told = {
            "TERMBENCH_PROMPT_FILE": prompt_file,
            "TERMBENCH_MODEL": self.model,
            "TERMBENCH_TIME_LIMIT": f"{job.seconds:.0f}",
        }
        return Launch(self.command, told)

    def ending(self, job: Job, result: CommandResult, events: ClaudeEvents) -> Ending:
        if events.runs:
            return Ending(events.stop)
        return Ending(Stop.FINISHED if result.exit_code == 0 else Stop.AGENT_CRASHED)
