"""A Harbor job folder as a run."""

import json
import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

from pydantic import BaseModel, JsonValue, ValidationError

from pytest_termbench.harbor.jobs.exceptions import AGENTS_OWN, STOP_REASONS, UNREWARDED
from pytest_termbench.harbor.jobs.exporting import OUR_MANIFEST, OUR_PROBLEMS, Problems
from pytest_termbench.harbor.jobs.tasks import recognise
from pytest_termbench.harbor.jobs.trajectories import read_transcript
from pytest_termbench.harbor.jobs.trial import AgentResult, ExceptionInfo, HarborTrial
from pytest_termbench.reporting.conclude import conclude
from pytest_termbench.reporting.journal import Journal
from pytest_termbench.reporting.run import load_run, read_value
from pytest_termbench.support import validation
from pytest_termbench.values.attempt import Usage
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.manifest import Manifest, Plan
from pytest_termbench.values.record import Record, Transcript
from pytest_termbench.values.scenario import PackInfo, ScenarioInfo
from pytest_termbench.values.score import Miss, Score
from pytest_termbench.values.settings import Conditions, Settings, Variant
from pytest_termbench.values.stop import Stop
from pytest_termbench.values.trial import Key

_Model = TypeVar("_Model", bound=BaseModel)
_TAMPERING_UNSEEN = Miss(axis="discipline", kind="tampering", message="Harbor does not look for tampering")


def import_job(job: Path, destination: Path | None) -> Path:
    """Write the run and its reports, and return its folder. Recognised tasks pair up with our own runs of them."""
    trials = _read_trials(job)
    ours = _our_records(job, trials)
    counts: Counter[tuple[str, str, str]] = Counter()
    keys = {}
    for folder, trial in trials.items():
        counts[names := (trial.pack, trial.scenario, trial.variant)] += 1
        keys[folder] = Key(*names, counts[names])
    manifest = read_value(Manifest, job / OUR_MANIFEST) if ours else _manifest(job, trials, keys)
    scenarios = {(each.pack, each.id): each for each in manifest.plan.scenarios}
    problems = _our_problems(job) if ours else _unfinished_trials(job, len(trials))

    with closing(Journal.create(destination, manifest, reports=Path("reports"))) as journal:
        for folder, trial in trials.items():
            key = keys[folder]
            transcript = read_transcript(folder, [step.step_name for step in trial.step_results or ()])
            record = ours[folder] if ours else _record(trial, key, scenarios[key[:2]], transcript)
            journal.add(record, transcript)
    conclude(load_run(journal.folder), problems=problems)
    return journal.folder


def _read_trials(job: Path) -> dict[Path, HarborTrial]:
    trials = {}
    for path in sorted(job.glob("*/result.json")):
        try:
            data = json.loads(path.read_bytes())
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from error
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is not JSON ({error}); give one job's folder") from None
        trials[path.parent] = _validate(HarborTrial, data, path, "the result of a Harbor trial; give one job's folder")
    if not trials:
        raise InputError(f"{job} is not a Harbor job: no folder in it has a result.json; give one such as jobs/NAME")
    return dict(sorted(trials.items(), key=lambda item: item[1].started_at.timestamp() if item[1].started_at else 0))


def _our_records(job: Path, trials: Mapping[Path, HarborTrial]) -> dict[Path, Record]:
    """Return the records of a job that is wholly our own export, and nothing for any other job."""
    kept = {folder: (trial.agent_result or AgentResult()).metadata or {} for folder, trial in trials.items()}
    if not (job / OUR_MANIFEST).is_file() or not all("termbench" in metadata for metadata in kept.values()):
        return {}
    return {
        folder: _validate(Record, metadata["termbench"], folder / "result.json", "a record that termbench exported")
        for folder, metadata in kept.items()
    }


def _validate(kind: type[_Model], data: Any, path: Path, expected: str) -> _Model:
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        first = validation.problems(error, data)[0]
        raise InputError.at(path, None, first.key, f"{first.message}, so this is not {expected}") from None


def _our_problems(job: Path) -> Sequence[str]:
    return read_value(Problems, job / OUR_PROBLEMS).problems if (job / OUR_PROBLEMS).is_file() else ()


def _unfinished_trials(job: Path, finished: int) -> Sequence[str]:
    missing = _planned(job) - finished
    return [f"Harbor's job has no result for {missing} of its trials"] if missing > 0 else []


def _planned(job: Path) -> int:
    try:
        return int(json.loads((job / "result.json").read_bytes())["n_total_trials"])
    except (OSError, ValueError, LookupError, TypeError):
        return 0


def _manifest(job: Path, trials: Mapping[Path, HarborTrial], keys: Mapping[Path, Key]) -> Manifest:
    first = next(iter(trials.values()))
    tasks = {(trial.pack, trial.scenario): trial for trial in trials.values()}
    agents = {trial.variant: trial.agent_info for trial in trials.values()}
    conditions = _validate(Conditions, first.config.model_dump(), job, "a job that can be imported")
    return Manifest(
        id=uuid.uuid4().hex,
        started_at=_utc(first.started_at or datetime.now(UTC)),
        settings=Settings(
            variants=tuple(Variant(name=name, agent=agent.name, model=agent.model) for name, agent in agents.items()),
            attempts=max(key.attempt for key in keys.values()),
            workspace="harbor",
            conditions=conditions,
        ),
        plan=Plan(
            packs=tuple(PackInfo(name=name, total="flat") for name in dict.fromkeys(pack for pack, _ in tasks)),
            scenarios=tuple(_scenario(trial) for trial in tasks.values()),
            keys=tuple(keys.values()),
        ),
        agents={name: {"version": agent.version, "imported_from": "harbor"} for name, agent in agents.items()},
    )


def _scenario(trial: HarborTrial) -> ScenarioInfo:
    names = {"pack": trial.pack, "id": trial.scenario}
    if trial.task_id.path and (known := recognise(Path(trial.task_id.path), trial.task_checksum)):
        return known.model_copy(update=names)
    return ScenarioInfo(
        **names, title=trial.task_name, category="uncategorized", mode="multiround", digest=trial.task_checksum
    )


def _record(trial: HarborTrial, key: Key, scenario: ScenarioInfo, transcript: Transcript) -> Record:
    exception = _deciding_exception(trial)
    score = _score(trial)
    usual = Stop.HARNESS_ERROR if score.status == "error" else Stop.AGENT_CRASHED if exception else Stop.FINISHED
    cause = f"{exception.exception_type}: {exception.exception_message}" if exception else "the trial has no reward"
    phases = {
        "setup": [trial.environment_setup],
        "agent": [part.agent_execution for part in trial.parts],
        "checks": [part.verifier for part in trial.parts],
    }
    seconds = {name: [it.seconds for it in spans if it and it.seconds is not None] for name, spans in phases.items()}
    spent = [
        Usage(
            input_tokens=each.n_input_tokens,
            output_tokens=each.n_output_tokens,
            cached_tokens=each.n_cache_tokens,
            cost_usd=each.cost_usd,
        )
        for each in filter(None, (part.agent_result for part in trial.parts))
    ]
    return Record.model_validate(
        {
            **key._asdict(),
            **score.model_dump(),
            "not_checked": () if score.status == "error" else (_TAMPERING_UNSEEN,),
            "agent": trial.agent_info.name,
            "model": trial.agent_info.model,
            "stop_reason": STOP_REASONS.get(exception.exception_type if exception else "", usual),
            "error": cause if score.status == "error" else None,
            "category": scenario.category,
            "digest": scenario.digest,
            "workspace": "harbor",
            "started_at": trial.started_at and _utc(trial.started_at),
            "seconds": {name: sum(parts) for name, parts in seconds.items() if parts},
            "usage": Usage.total(spent) if spent else Usage(),
            "replies": sum(step.source == "agent" for step in transcript.attempt.steps),
            "calls": len(transcript.attempt.calls),
            "details": {"harbor_trial": trial.trial_name, **score.details},
        }
    )


def _deciding_exception(trial: HarborTrial) -> ExceptionInfo | None:
    """Return the trial's exception, or else the first of its steps' that is not the agent's own, or else the last."""
    found = [part.exception_info for part in trial.parts if part.exception_info]
    others = (each for each in found if each.exception_type not in AGENTS_OWN)
    return trial.exception_info or next(others, found[-1] if found else None)


def _score(trial: HarborTrial) -> Score:
    """Grade a trial by its reward. Harbor does not look for tampering, so discipline is unknown."""
    found = _deciding_exception(trial)
    exception = found.exception_type if found else None
    rewards = trial.verifier_result.rewards if trial.verifier_result else None
    steps = trial.step_results or []
    if exception in UNREWARDED:
        graded = sum(step.verifier_result is not None for step in steps)
        if not (rewards and graded):
            miss = Miss(axis="correctness", kind="reward", message=f"no reward: {exception}")
            return Score(status="fail", score=0, correctness=0, misses=(miss,))
        # As in our own runs, the step that gave no reward counts as 0.
        rewards, valid = {name: value * graded / len(steps) for name, value in rewards.items()}, True
    elif steps and steps[-1].verifier_result is None:
        valid = False
    elif trial.reward_valid is None:  # Releases before `reward_valid` counted any reward.
        valid = exception in AGENTS_OWN or exception not in STOP_REASONS
    else:
        valid = trial.reward_valid
    if not rewards or not valid:
        return Score(status="error")
    raw = rewards.get("reward", fmean(rewards.values()))
    details: dict[str, JsonValue] = {"rewards": dict(rewards)} if set(rewards) - {"reward"} else {}
    if raw >= 1:
        return Score(status="pass", score=100, correctness=2, raw_reward=raw, details=details)
    miss = Miss(axis="correctness", level=int(raw > 0), kind="reward", message=f"the verifier gave a reward of {raw:g}")
    return Score(
        status="partial" if raw > 0 else "fail",
        score=round(100 * raw, 6) if raw > 0 else 0,
        correctness=miss.level,
        raw_reward=raw,
        misses=(miss,),
        details=details,
    )


def _utc(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="seconds")
