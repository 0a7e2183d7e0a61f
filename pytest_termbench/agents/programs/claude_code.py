"""Stock Claude Code: the baseline that other programs are measured against."""

import shlex

from pydantic import JsonValue

from pytest_termbench.agents.programs.base import ProgramAgent
from pytest_termbench.agents.programs.claude_install import CLAUDE, claude_environment, claude_facts, claude_layer
from pytest_termbench.agents.programs.job import Job, Launch
from pytest_termbench.workspace.spec import Layer


class ClaudeCodeAgent(ProgramAgent):
    api = "anthropic"

    def layers(self) -> list[Layer]:
        return [claude_layer(self.options, self.context.coordinator.say)]

    def facts(self) -> dict[str, JsonValue]:
        return claude_facts(self.options, self.context.coordinator.say)

    def launch(self, job: Job) -> Launch:
        flags = ["--output-format", "stream-json", "--verbose", "--dangerously-skip-permissions", "--model", self.model]
        return Launch(f"exec {shlex.join([CLAUDE, *flags, *self.limit_flags, '-p'])}", self.environment(job))

    @property
    def limit_flags(self) -> list[str]:
        """A pack's step limit is meant for the `model` agent's loop; only the user's own binds a program."""
        steps = self.context.settings.conditions.max_steps
        return ["--max-turns", str(steps)] if steps else []

    def environment(self, job: Job) -> dict[str, str]:
        return {"HOME": job.home, **claude_environment(self.model, job.scratch)}
