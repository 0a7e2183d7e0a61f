"""One scenario of a Bench Pack, run through its verifier's routes."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pytest_termbench.agents.protocol import Agent, AgentContext
from pytest_termbench.formats.bench_pack.manifest import Json
from pytest_termbench.formats.bench_pack.relay import VerifierRelay
from pytest_termbench.formats.bench_pack.result import Result, VerifierEvidence, attempt_of, score_of
from pytest_termbench.formats.bench_pack.verifier import NoReplyError, Verifier
from pytest_termbench.formats.protocol import Example
from pytest_termbench.values.attempt import Attempt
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


class Entry(Json):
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
    verifier: Verifier


class BenchPackTask:
    def __init__(self, pack: BenchPack, entry: Entry) -> None:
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
        workspace = self._pack.verifier.ready(backend, trial.settings.conditions)
        yield VerifierStage(workspace, self._pack, self._entry, agent.context)

    def grade(self, evidence: VerifierEvidence) -> Score:
        return score_of(evidence)

    def examples(self) -> Sequence[Example]:
        return [Example("canonical", passes=True)]


@dataclass(frozen=True)
class VerifierStage:
    workspace: Workspace
    pack: BenchPack
    entry: Entry
    context: AgentContext

    def run(self) -> VerifierEvidence:
        if self.context.variant.agent == "model":
            return self._with_model()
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

    def _with_model(self) -> VerifierEvidence:
        settings = self.context.settings
        patience = self.pack.sampling.get("request_timeout_seconds", _REQUEST_SECONDS)
        generation = {**self.pack.sampling, "request_timeout_seconds": settings.conditions.scale(patience, "agent")}
        # The verifier's clock would run while a request queued, so the whole attempt takes one turn.
        holds_slot = settings.caps.max_requests is not None
        with (
            self.context.coordinator.request_slot() if holds_slot else nullcontext(),
            VerifierRelay(self.context, holds_slot=holds_slot) as relay,
        ):
            model = {
                "id": "model",
                "inferenceBaseUrl": f"http://127.0.0.1:{self.workspace.tunnel(relay.port)}/v1",
                "exposedModel": self.context.variant.model,
                "authMode": "bearer",
                "apiKey": relay.token,
            }
            seconds = _MOST_REPLIES * (patience + _COMMAND_SECONDS)
            evidence = self._post("/run-scenario", {"model": model, "generation": generation}, seconds)
        attempt = evidence.attempt.model_copy(update={"usage": relay.ledger.usage, "sampling": dict(relay.sampling)})
        if evidence.result is None:
            acted = relay.ledger.replies > 0
            if error := relay.error("harness" if acted else "harness-first"):
                raise AttemptError(error.stop_reason, str(error), fatal=error.fatal, attempt=attempt)
            if not acted:
                raise AttemptError(Stop.VERIFIER_FAILED, f"the verifier failed: {evidence.breakage}", attempt=attempt)
            if failure := relay.ledger.failure:
                attempt = attempt.model_copy(update={"stop_reason": failure.fault.stop.value})
        return replace(evidence, attempt=attempt)

    def _post(self, route: str, body: Mapping[str, Any], seconds: float) -> VerifierEvidence:
        prompt, started = self.entry.prompt_text, time.monotonic()
        try:
            timeout = self.context.settings.conditions.scale(seconds, "agent")
            result = _read(*self.pack.verifier.call(route, {"scenarioId": self.entry.id, **body}, timeout))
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


def _read(status: int, body: bytes) -> Result:
    if status == 200:
        try:
            return Result.model_validate(json.loads(body))
        except ValueError as error:
            raise AttemptError(Stop.VERIFIER_FAILED, f"the verifier's result cannot be read: {error}") from None
    said = body.decode(errors="replace")
    with suppress(ValueError, LookupError, TypeError):
        said = str(json.loads(body)["error"])
    if status != 500:
        raise AttemptError(Stop.VERIFIER_FAILED, f"the verifier answered HTTP {status}: {said[:500]}", fatal=True)
    raise NoReplyError(said[:500], Stop.NO_REWARD)
