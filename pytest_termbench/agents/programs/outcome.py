"""From a finished program to an attempt, or to the error that denied it a fair one."""

from dataclasses import dataclass

from pydantic import JsonValue

from pytest_termbench.agents.programs.briefing import verdict_in
from pytest_termbench.agents.programs.events import ClaudeEvents
from pytest_termbench.agents.programs.job import Ending, Job
from pytest_termbench.agents.programs.running import Output
from pytest_termbench.agents.relay.blame import Sender, providers_fault
from pytest_termbench.agents.relay.calls import ApiCall
from pytest_termbench.agents.relay.ledger import Failure
from pytest_termbench.agents.relay.probe import error_for, probe
from pytest_termbench.agents.relay.server import Relay
from pytest_termbench.agents.relay.upstream import Upstream
from pytest_termbench.values.attempt import NO_USAGE, Attempt, Step, Usage
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.evidence import CommandResult
from pytest_termbench.values.settings import Variant
from pytest_termbench.values.stop import Stop

_HAVE_A_VERDICT = (Stop.FINISHED, Stop.GATES_FAILED, Stop.AGENT_CRASHED)
_SETTINGS_UNUSED = "temperature, max-tokens and extra-body do not reach an agent program, which makes its own requests"


@dataclass(frozen=True)
class Outcome:
    """`events` is None for a program that left no trace, and `result` for one that destroyed its workspace."""

    variant: Variant
    job: Job
    result: CommandResult | None
    ending: Ending
    output: Output
    events: ClaudeEvents | None
    upstream: Upstream | None
    relay: Relay | None

    def attempt(self, by_products: tuple[str, ...]) -> Attempt:
        events, tails, variant = self.events, self.output.tails, self.variant
        answer = self.ending.answer or ("".join(events.answers[-1:]) if events else tails["stdout"])
        steps = events.steps if events else [Step(source="agent", text=answer)]
        has_settings = variant.temperature is not None or variant.max_tokens or variant.extra_body
        logs = {"program stderr": tails["stderr"], **self.ending.logs}
        if events and self.ending.stop is not Stop.FINISHED:
            logs["program stdout"] = tails["stdout"]
        return Attempt(
            steps=(Step(source="user", text=self.job.prompt), *steps),
            verdict=verdict_in(answer, self.job.prompt) if self.ending.stop in _HAVE_A_VERDICT else None,
            stop_reason=self.ending.stop,
            style="program" if events else "untraced",
            usage=self._usage(),
            adjustments=(_SETTINGS_UNUSED,) if has_settings else (),
            by_products=by_products,
            details=self._details(),
            logs={name: text for name, text in logs.items() if text.strip()},
        )

    def error(self) -> AttemptError | None:
        events, ledger = self.events, self.relay.ledger if self.relay else None
        if ledger and ledger.stopped:
            return ledger.stopped
        if events and events.results and events.stop is Stop.FINISHED:
            return None  # Whatever else failed, such as a request that a command made, the program got its answers.
        if self.ending.stop is Stop.AGENT_SETUP_FAILED:
            said = (self.output.tails["stderr"].strip() or self.output.tails["stdout"].strip())[-1000:]
            return AttemptError(Stop.AGENT_SETUP_FAILED, f"the agent program did not start: {said or 'no output'}")
        relay, sender = None if self._bypassed_relay() else self.relay, self._sender()
        if relay and (relay.ledger.failure or sender != "harness-first"):
            return relay.error(sender)
        return self._unrelayed_error()

    def _bypassed_relay(self) -> bool:
        """Whether a model acted though the relay carried nothing: the program has a way of its own to one."""
        ledger = self.relay.ledger if self.relay else None
        return bool(ledger and not (ledger.replies or ledger.failure) and self.events and self.events.acted)

    def _sender(self) -> Sender:
        if self.events is None:
            return "unknown"
        if not self.events.acted and (self.events.api_fault or not (self.relay and self.relay.ledger.replies)):
            return "harness-first"
        return "harness" if self.events.api_fault else "unknown"

    def _unrelayed_error(self) -> AttemptError | None:
        """Where no relay saw a failure there is only the program's word, and a request of our own."""
        if self.upstream is None or self.ending.stop in (Stop.FINISHED, Stop.CUT_OFF):
            return None
        if self.events and self.events.api_fault:
            failure = Failure(ApiCall("/messages", model=self.upstream.model), self.events.api_fault, outage=False)
            fault = providers_fault(self.upstream, failure, self._sender())
        else:
            fault = probe(self.upstream)
        return error_for(self.upstream, fault) if fault else None

    def _usage(self) -> Usage:
        """The relay's count, which misses no request. Without a price, the cost is the program's own figure."""
        if self.upstream is None:
            return self.events.usage if self.events else NO_USAGE
        reported, price = self.events.usage if self.events else Usage(), self.variant.price
        usage = self.relay.ledger.usage if self.relay and not self._bypassed_relay() else reported
        cost = price.cost(usage) if price else usage.cost_usd
        return usage.model_copy(update={"cost_usd": reported.cost_usd if cost is None else cost})

    def _details(self) -> dict[str, JsonValue]:
        details: dict[str, JsonValue] = {
            "exit_code": self.result.exit_code if self.result else None,
            **self.ending.details,
        }
        if self.events and self.events.version:
            details["claude_code_version"] = self.events.version
        if self.relay:
            ledger = self.relay.ledger
            details |= {"requests": ledger.replies, "models": [*ledger.models], "waited": round(ledger.waited, 1)}
            reported = self.events.usage.tokens if self.events else None
            if reported is not None and ledger.usage.cost_usd is None:
                details["tokens_not_in_cost"] = max((ledger.usage.tokens or 0) - reported, 0)
        return details
