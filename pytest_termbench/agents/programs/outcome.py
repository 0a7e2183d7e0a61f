"""From a finished program to an attempt, or to the error that denied it a fair one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import JsonValue

from pytest_termbench.agents.programs.claude_events import ClaudeEvents
from pytest_termbench.agents.programs.launch import ProgramEnding, ProgramOutput, ProgramSetup
from pytest_termbench.agents.relay.accounting import ProgramClock
from pytest_termbench.agents.relay.server import Relay
from pytest_termbench.agents.relay.trace import RelayTrace
from pytest_termbench.agents.solution_block import find_blocks, read_program_verdict
from pytest_termbench.providers.client import ModelClient
from pytest_termbench.providers.errors import Fault
from pytest_termbench.values.attempt import NO_USAGE, Attempt, Step, Usage
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.evidence import CommandResult
from pytest_termbench.values.settings import Variant
from pytest_termbench.values.stop import Stop

_HAVE_A_VERDICT = (Stop.FINISHED, Stop.GATES_FAILED, Stop.AGENT_CRASHED)
_SETTINGS_UNUSED = "temperature, max-tokens and extra-body do not reach an agent program, which makes its own requests"
_NO_STEP_LIMIT = "--bench-max-steps was not enforced, as the program's calls did not pass the relay"
_NO_SHELL = "none of the program's tools is known as a shell; name it with shell_tools in --bench-agent-options"
_UNREADABLE = "a script of the model's put commands together as it ran, so the trace lacks them"
_CLAUDE_MODEL = re.compile(r"claude|^(sonnet|opus|haiku)\b", re.IGNORECASE)


@dataclass(frozen=True)
class ProgramOutcome:
    """`events` is None for a program that printed none, and `result` for one that destroyed its workspace.

    The relay's trace is used where there is one, so that every program is judged on the same evidence.
    """

    variant: Variant
    setup: ProgramSetup
    result: CommandResult | None
    ending: ProgramEnding
    output: ProgramOutput
    events: ClaudeEvents | None
    client: ModelClient | None
    clock: ProgramClock
    relay: Relay | None
    needs_model: bool
    max_steps: int | None

    def to_attempt(self, by_products: tuple[str, ...], *, is_error: bool) -> Attempt:
        """Return what the program did."""
        trace, events, tails, stop = self._trace, self.events, self.output.tails, self._stop(is_error=is_error)
        steps = trace.steps if trace else events.steps if events else []
        answer = self._answer(steps)
        verdict = read_program_verdict(answer, self.setup.prompt, may_ask=self.setup.assignment.may_ask)
        logs = {"program stderr": tails["stderr"], **self.ending.logs}
        if (trace and not events) or (events and stop is not Stop.FINISHED):
            logs["program stdout"] = tails["stdout"]
        return Attempt(
            steps=(Step(source="user", text=self.setup.prompt), *(steps or [Step(source="agent", text=answer)])),
            verdict=verdict if stop in _HAVE_A_VERDICT else None,
            stop_reason=stop,
            style="program" if trace or events else "untraced",
            shell_unknown=bool(trace and (trace.lacks_shell or trace.has_unreadable_commands)),
            usage=self._usage(),
            adjustments=tuple(self._adjustments()),
            by_products=by_products,
            details=self._details(),
            logs={name: text for name, text in logs.items() if text.strip()},
        )

    def find_error(self) -> AttemptError | None:
        """Say why the attempt cannot be graded, if so. This may send requests."""
        relay, stop = self._used_relay(), self.ending.stop
        if relay and relay.must_end:
            return relay.error()
        if stop is Stop.WORKSPACE_FAILED or self._got_its_answers():
            return None
        cut_short = stop in (Stop.AGENT_TIMEOUT, Stop.WORKSPACE_DESTROYED)
        if relay and (relay.account.failure or relay.account.replies):
            return relay.error(cut_short=cut_short)
        if stop is Stop.AGENT_SETUP_FAILED:
            return AttemptError(Stop.AGENT_SETUP_FAILED, f"the agent program did not start: {self._last_words()}")
        return (relay and relay.error(cut_short=cut_short)) or self._unrelayed_error()

    def _got_its_answers(self) -> bool:
        """Say whether the work came to its end, whatever else failed, such as a request for a title."""
        if self.events and self.events.results:
            return self.events.stop is Stop.FINISHED
        if not (self.relay and self.relay.trace.concluded and self.ending.stop is Stop.FINISHED):
            return False
        failure = self.relay.account.failure
        return failure is None or failure.abandoned or not failure.call.working

    @property
    def _trace(self) -> RelayTrace | None:
        return self.relay.trace if self.relay and self.relay.trace.traced else None

    def _stop(self, *, is_error: bool) -> Stop:
        """Return the reason that a bare model would have been given, where the relay saw what shows it."""
        own, relay = self.ending.stop, self.relay
        if relay is None or own in (Stop.WORKSPACE_DESTROYED, Stop.WORKSPACE_FAILED):
            return own
        if relay.trace.over_limit:
            return Stop.STEP_LIMIT
        if relay.account.never_fits:
            return Stop.CONTEXT_OVERFLOW
        if own not in (Stop.FINISHED, Stop.AGENT_CRASHED) or is_error:
            return own
        failure = None if self._got_its_answers() else relay.account.failure
        if failure is None and relay.account.recovered and relay.trace.concluded and not self.events:
            own = Stop.FINISHED  # opencode exits with 1 after any failed request, even one that it got over.
        return failure.fault.stop if failure and failure.fault.blames_model else relay.trace.stop or own

    def _answer(self, steps: list[Step]) -> str:
        """Return the words that hold the verdict."""
        printed = "" if self.events else self.output.tails["stdout"]
        if own := self.ending.answer or "".join(self.events.answers[-1:] if self.events else ()):
            return own
        if not steps:
            return printed
        # A program may give a verdict of its own. One that it only echoes, from a file or an earlier reply, is none.
        seen = (text for step in steps for text in (step.text, step.reasoning, *map(str, step.calls)))
        return steps[-1].text if any(map(find_blocks, seen)) else printed

    def _adjustments(self) -> Iterator[str]:
        variant = self.variant
        if variant.temperature is not None or variant.max_tokens or variant.extra_body:
            yield _SETTINGS_UNUSED
        if self.max_steps is not None and not self._trace:
            yield _NO_STEP_LIMIT
        if self._trace and self._trace.lacks_shell:
            yield _NO_SHELL
        if self._trace and self._trace.has_unreadable_commands:
            yield _UNREADABLE
        yield from sorted(self.relay.enforcer.remarks) if self.relay else ()

    def _used_relay(self) -> Relay | None:
        """Return the relay, unless a model acted though it carried nothing: the program then has a way of its own."""
        relay = self.relay
        carried = relay and (relay.account.replies or relay.account.failure or relay.must_end)
        return None if not carried and self.events and self.events.acted else relay

    def _unrelayed_error(self) -> AttemptError | None:
        """Judge by the program's own word and a request of ours, as no relay saw its requests."""
        client, events, stop = self.client, self.events, self.ending.stop
        unheard = self.needs_model and self._used_relay() is not None
        if client is None or (stop in (Stop.FINISHED, Stop.CUT_OFF, Stop.WORKSPACE_DESTROYED) and not unheard):
            return None
        fault = events.api_fault if events else None
        try:
            client.require_service(fault or Fault(Stop.SERVER_ERROR, "", retryable=True))
        except AttemptError as error:
            return error
        if not unheard and (events is None or (events.acted and (fault is None or fault.blames_model))):
            return None
        if fault:
            return client.error(fault)
        return AttemptError(
            Stop.AGENT_SETUP_FAILED, f"the agent program never heard from a model: {self._last_words()}"
        )

    def _last_words(self) -> str:
        said = (self.output.tails["stderr"].strip() or self.output.tails["stdout"].strip())[-1000:] or "no output"
        return f"{said} (exit status {self.result.exit_code})" if self.result and self.result.exit_code else said

    def _usage(self) -> Usage:
        """Return the relay's count, which misses no request. Without a price, the cost is Claude Code's own figure."""
        if self.client is None and self.events is None:
            return NO_USAGE
        reported, relay = self.events.usage(self.variant.price) if self.events else Usage(), self._used_relay()
        if self.variant.price is None and not self._knows_its_prices():
            reported = reported.model_copy(update={"cost_usd": None})
        usage = relay.account.usage if relay else reported
        return usage if usage.cost_usd is not None else usage.model_copy(update={"cost_usd": reported.cost_usd})

    def _knows_its_prices(self) -> bool:
        """Say whether Claude answered, and the one that was asked for. Claude Code prices any model as one of those."""
        relay = self.relay
        models = [*(relay.account.models if relay else ()), *(self.events.models if self.events else ())]
        models += [self.client.endpoint.model] if self.client else []
        return all(map(_CLAUDE_MODEL.search, models)) and not (relay and relay.enforcer.changed_model)

    def _details(self) -> dict[str, JsonValue]:
        details: dict[str, JsonValue] = {
            "exit_code": self.result.exit_code if self.result else None,
            "clock_seconds": round(self.clock.used, 3),
            **self.ending.details,
        }
        if self.events and self.events.version:
            details["claude_code_version"] = self.events.version
        if self.relay:
            account = self.relay.account
            details |= {"requests": account.replies, "models": [*account.models], "waited": round(self.clock.waited, 1)}
            reported = self.events.usage().tokens if self.events else None
            if reported is not None and account.usage.cost_usd is None:
                details["tokens_not_in_cost"] = max((account.usage.tokens or 0) - reported, 0)
        return details
