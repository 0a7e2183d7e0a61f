"""One scenario of a Bench Pack, run through its verifier's routes."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pytest_termbench.agents.model.agent import ModelAgent
from pytest_termbench.agents.protocol import Agent, AgentContext
from pytest_termbench.agents.relay.accounting import ProgramClock
from pytest_termbench.agents.relay.server import Relay
from pytest_termbench.formats.bench_pack.manifest import CamelCase
from pytest_termbench.formats.bench_pack.result import PackResult, VerifierEvidence, attempt_of, score_of
from pytest_termbench.formats.bench_pack.verifier import NoReplyError, PackVerifier, VerifierPool
from pytest_termbench.formats.protocol import Example
from pytest_termbench.providers.client import ModelClient
from pytest_termbench.providers.retry import RetryPolicy
from pytest_termbench.support.clock import Stopwatch
from pytest_termbench.values.attempt import Attempt, Usage
from pytest_termbench.values.coordinator import Coordinator, NoCoordinator
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.scenario import Mode, PackInfo, ScenarioInfo
from pytest_termbench.values.score import Score
from pytest_termbench.values.stop import Stop
from pytest_termbench.values.trial import Trial
from pytest_termbench.workspace.protocol import Backend, Workspace

_AGENTS = ("model", "reference", "noop")
_MOST_REPLIES = 15
_REQUEST_SECONDS = 300
_COMMAND_SECONDS = 120
"""Allowed for each reply's commands, on average. The verifier itself sets no ceiling."""
_RETRY_POLICY = RetryPolicy(loading=120.0)
"""The verifier never retries, so the relay does. Waiting counts against the verifier's own limit for a request."""


class ScenarioEntry(CamelCase):
    """A scenario in the pack's own list."""

    id: str
    kind: Mode
    category_id: str
    category: str = ""
    title: str = ""
    prompt_text: str


@dataclass(frozen=True)
class BenchPack:
    info: PackInfo
    listing: Path
    digest: str
    sampling: Mapping[str, float]
    verifiers: VerifierPool


class BenchPackTask:
    def __init__(self, pack: BenchPack, entry: ScenarioEntry) -> None:
        self._pack, self._entry = pack, entry
        self.pack = pack.info
        self.source = pack.listing, 1
        self.scenario = ScenarioInfo(
            pack=pack.info.name,
            id=entry.id,
            title=entry.title,
            category=entry.category_id,
            mode=entry.kind,
            digest=pack.digest,
            expected_seconds=1.0 if entry.kind == "oneshot" else 4.0,
        )

    @contextmanager
    def stage(self, trial: Trial, agent: Agent, backend: Backend) -> Iterator["VerifierStage"]:
        if trial.variant.agent not in _AGENTS:
            problem = f"a Bench Pack runs its own model loop, so it takes only the agents {', '.join(_AGENTS)}"
            raise AttemptError(Stop.UNSUPPORTED, f"{problem}, not {trial.variant.agent}")
        if trial.settings.conditions.max_steps not in (None, _MOST_REPLIES):
            raise AttemptError(Stop.UNSUPPORTED, "a Bench Pack sets its own limit, so --bench-max-steps cannot apply")
        client = agent.client if isinstance(agent, ModelAgent) else None
        if client and client.method.api != "chat":
            problem = "a Bench Pack makes its own requests, with Chat Completions and tools"
            raise AttemptError(Stop.UNSUPPORTED, f"{problem}, so it cannot use {client.method}")
        with self._pack.verifiers.borrow() as verifier:
            workspace = verifier.ready(backend, trial.settings.conditions)
            yield VerifierStage(workspace, verifier, self._pack, self._entry, agent.context, client)

    def grade(self, evidence: VerifierEvidence) -> Score:
        return score_of(evidence)

    def examples(self) -> Sequence[Example]:
        return [Example("canonical", passes=True)]


@dataclass(frozen=True)
class VerifierStage:
    workspace: Workspace
    verifier: PackVerifier
    pack: BenchPack
    entry: ScenarioEntry
    context: AgentContext
    client: ModelClient | None

    def run(self) -> VerifierEvidence:
        if self.client:
            return self._with_model(self.client)
        if self.context.variant.agent == "reference":
            evidence = self._post("/verify-canonical", {}, _COMMAND_SECONDS)
        elif self.entry.kind == "oneshot":
            evidence = self._post(
                "/verify-oneshot", {"solution": '<solution verdict="run"></solution>'}, _COMMAND_SECONDS
            )
        else:
            evidence = self._post("/verify-multiround", {"commands": []}, _COMMAND_SECONDS)
        if evidence.result is None:
            raise AttemptError(Stop.VERIFIER_FAILED, f"the verifier failed: {evidence.breakage}")
        return evidence

    def _with_model(self, client: ModelClient) -> VerifierEvidence:
        settings = self.context.settings
        request_seconds = self.pack.sampling.get("request_timeout_seconds", _REQUEST_SECONDS)
        generation = {
            **self.pack.sampling,
            "request_timeout_seconds": settings.conditions.scale(request_seconds, "agent"),
        }
        # The verifier's clock would run while a request queued, so the whole attempt takes one turn.
        holds_slot = settings.caps.max_requests is not None
        coordinator = self.context.coordinator
        for_relay = _SlotHolder(coordinator) if holds_slot else coordinator
        with (
            coordinator.request_slot() if holds_slot else nullcontext(),
            Stopwatch() as stopwatch,
            Relay(client, ProgramClock(stopwatch), for_relay, client.settings, _RETRY_POLICY) as relay,
        ):
            model = {
                "id": "model",
                "inferenceBaseUrl": f"http://127.0.0.1:{self.workspace.tunnel(relay.port)}/v1",
                "exposedModel": self.context.variant.model,
                "authMode": "bearer",
                "apiKey": relay.token,
            }
            seconds = _MOST_REPLIES * (request_seconds + _COMMAND_SECONDS)
            evidence = self._post("/run-scenario", {"model": model, "generation": generation}, seconds)
        attempt = evidence.attempt.model_copy(update={"usage": relay.account.usage, "sampling": dict(relay.sampling)})
        if error := relay.error():
            raise error.with_attempt(attempt)
        if evidence.result is None and not relay.account.replies:
            raise AttemptError(Stop.VERIFIER_FAILED, f"the verifier failed: {evidence.breakage}", attempt=attempt)
        if evidence.result is None and (failure := relay.account.failure):
            attempt = attempt.model_copy(update={"stop_reason": failure.fault.stop.value})
        return replace(evidence, attempt=attempt)

    def _post(self, route: str, body: Mapping[str, Any], seconds: float) -> VerifierEvidence:
        prompt, started = self.entry.prompt_text, time.monotonic()
        try:
            timeout = self.context.settings.conditions.scale(seconds, "agent")
            result = _read(*self.verifier.call(route, {"scenarioId": self.entry.id, **body}, timeout))
        except NoReplyError as error:
            return VerifierEvidence(
                prompt=prompt, attempt=Attempt(stop_reason=error.stop), result=None, breakage=str(error)
            )
        return VerifierEvidence(
            prompt=prompt,
            attempt=attempt_of(result, prompt),
            result=result,
            seconds={"agent": time.monotonic() - started},
            logs={"verifier": result.raw_log},
        )


class _SlotHolder(NoCoordinator):
    """The run, as seen by an attempt that already holds its request slot."""

    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator

    def spend(self, usage: Usage) -> None:
        self._coordinator.spend(usage)


def _read(status: int, body: bytes) -> PackResult:
    if status == 200:
        try:
            return PackResult.model_validate(json.loads(body))
        except ValueError as error:
            raise AttemptError(Stop.VERIFIER_FAILED, f"the verifier's result cannot be read: {error}") from None
    said = body.decode(errors="replace")
    with suppress(ValueError, LookupError, TypeError):
        said = str(json.loads(body)["error"])
    if status != 500:
        raise AttemptError(Stop.VERIFIER_FAILED, f"the verifier answered HTTP {status}: {said[:500]}", fatal=True)
    raise NoReplyError(said[:500], Stop.NO_REWARD)
