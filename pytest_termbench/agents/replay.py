"""An agent that repeats a stored run's commands, so that they can be graded again with no model."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from pydantic import JsonValue

from pytest_termbench.agents.acting import act
from pytest_termbench.agents.protocol import Agent, Assignment
from pytest_termbench.agents.scripted import play
from pytest_termbench.reporting.conversation import split
from pytest_termbench.reporting.run import Run, load_run
from pytest_termbench.support.lookup import suggestion
from pytest_termbench.values.attempt import NO_USAGE, Attempt, Call, Step
from pytest_termbench.values.errors import AttemptError, InputError
from pytest_termbench.values.record import Record
from pytest_termbench.values.stop import Stop
from pytest_termbench.values.trial import Key
from pytest_termbench.workspace.protocol import Workspace

_READ_ONLY_TOOLS = frozenset({"Read", "Glob", "Grep", "LS", "TodoWrite"})


class ReplayAgent(Agent):
    """Runs the commands anew, in a fresh workspace. The verdict, the slips and the stop reason are the stored ones."""

    abilities = ("mcp", "skills")

    @cached_property
    def _run(self) -> Run:
        if not self.context.variant.replay:
            raise InputError("the replay agent needs a run to play: add --bench-replay=RUN")
        return load_run(self.context.variant.replay)

    @cached_property
    def _variant(self) -> str:
        stored = [variant.name for variant in self._run.manifest.settings.variants]
        name = self.context.variant.name
        if name not in stored and len(stored) != 1:
            raise InputError(f"{self._run.folder} has no variant {name!r}; {suggestion(name, stored)}")
        return name if name in stored else stored[0]

    def check(self) -> Mapping[str, JsonValue]:
        stored, now = self._run.manifest.settings.conditions.seed, self.context.settings.conditions.seed
        if stored != now:
            raise InputError(f"{self._run.folder} was run with seed {stored}; its commands do not fit seed {now}")
        return {"run": self._run.manifest.id, "variant": self._variant}

    def stored_fault(self, key: Key) -> str | None:
        """Return the fault that the stored commands met."""
        record = self._run.records.get(key._replace(variant=self._variant))
        return record.fault if record else None

    def work(self, assignment: Assignment, workspace: Workspace) -> Attempt:
        if not assignment.earlier:
            assignment.memory["stored"] = self._stored(assignment)
        record, whole = assignment.memory["stored"]
        stored = _work_on_message(whole, assignment)
        if record.agent == "reference" and assignment.reference:
            play(replace(assignment.reference, commands=()), assignment, workspace)  # Its files and variables.

        steps: list[Step] = []
        alive = True
        for step in stored.steps:
            calls: list[Call] = []
            for call in step.calls:
                if call.command is not None:
                    again, alive = act(workspace, call.id, call.command, call.timeout or assignment.max_command_timeout)
                    call = again.model_copy(update={"tool": call.tool, "arguments": call.arguments})
                calls.append(call)
                if not alive:
                    break
            steps.append(step.model_copy(update={"calls": tuple(calls), "usage": None, "seconds": None}))
            if not alive:
                break
        return Attempt(
            steps=tuple(steps),
            verdict=stored.verdict,
            stop_reason=stored.stop_reason if alive else Stop.WORKSPACE_DESTROYED,
            style=stored.style,
            usage=NO_USAGE,
            slips=stored.slips,
            by_products=stored.by_products,
        )

    def _stored(self, assignment: Assignment) -> tuple[Record, Attempt]:
        key = assignment.key._replace(variant=self._variant)
        record = self._run.records.get(key)
        what = f"attempt {key.attempt} at {key.scenario} in {self._run.folder}"
        if record is None or record.trace is None:
            raise AttemptError(Stop.UNSUPPORTED, f"there is no {what} to replay")
        if not record.is_scored:
            raise AttemptError(Stop.UNSUPPORTED, f"{what} was an error ({record.stop_reason}); resume that run first")
        try:
            attempt = self._run.transcript(record).attempt
        except InputError as error:
            raise AttemptError(Stop.UNSUPPORTED, str(error)) from error
        # Playing only a part of what a program did would give it a score that it did not earn.
        others = {call.tool for call in attempt.calls if call.command is None} - _READ_ONLY_TOOLS
        used_a_server = any(name.startswith("mcp__") for name in others)
        if attempt.style == "untraced" or (attempt.style == "program" and others) or used_a_server:
            used = ", ".join(sorted(others)) or "a program that left no trace"
            raise AttemptError(Stop.UNSUPPORTED, f"{what} used {used}, and only shell commands can be replayed")
        if attempt.shell_unknown:
            raise AttemptError(Stop.UNSUPPORTED, f"{what} cannot be replayed, as not all of its commands are known")
        return record, attempt


def _work_on_message(whole: Attempt, assignment: Assignment) -> Attempt:
    """Return the part of a stored attempt that answered the message which is now sent."""
    number, messages = assignment.earlier_tasks + len(assignment.earlier), whole.messages
    if not messages and not number:
        return whole
    if number >= len(messages) or (messages[number].kind == "answer") != assignment.is_answer:
        problem = f"the stored attempt at {assignment.key.scenario} had no such message as this: {assignment.message}"
        raise AttemptError(Stop.UNSUPPORTED, problem)
    work = split(whole)[number].work
    if work.stop_reason == Stop.QUESTION_LIMIT:  # That was the user's doing, and will be again.
        return work.model_copy(update={"stop_reason": Stop.FINISHED.value})
    return work
