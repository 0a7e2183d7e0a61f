import errno
import json
from pathlib import Path

import pytest

from pytest_termbench.harbor.jobs import export_job, import_job
from pytest_termbench.reporting.conclude import conclude
from pytest_termbench.reporting.run import load_run
from pytest_termbench.reporting.summarize import load_summary
from pytest_termbench.values.attempt import Attempt, Step, Usage
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.manifest import Origin
from pytest_termbench.values.record import Transcript
from pytest_termbench.values.settings import Gate, Variant
from tests.support.runs import ERROR, MISSING, in_memory, on_disk, store


def read(path):
    return json.loads(path.read_text())


def write_trial(job, task, reward, exception=None, trajectory=None, **more):
    folder = job / f"{task}__{len(list(job.glob('*')))}"
    (folder / "agent").mkdir(parents=True)
    result = {
        "task_name": f"org/{task}",
        "trial_name": folder.name,
        "task_id": {"path": f"tasks/{task}"},
        "task_checksum": task,
        "config": {"timeout_multiplier": 2},
        "agent_info": {"name": "terminus", "version": "2", "model_info": {"name": "m", "provider": "p"}},
        "verifier_result": None if reward is None else {"rewards": {"reward": reward}},
        "exception_info": exception and {"exception_type": exception, "exception_message": "because"},
    }
    (folder / "result.json").write_text(json.dumps(result | more))
    if trajectory is not None:
        (folder / "agent/trajectory.json").write_text(json.dumps(trajectory))
    return folder


def test_an_export_totals_as_the_run_does_and_imports_unchanged(tmp_path):
    run = on_disk(tmp_path / "run", {"v": {"A-1": [100, 0], "../B 1": [50, ERROR], "C-1": [MISSING]}})
    job = export_job(run, tmp_path / "jobs/one")
    stats = read(job / "result.json")["stats"]
    assert (stats["n_completed_trials"], stats["n_errored_trials"], stats["n_pending_trials"]) == (4, 1, 1)
    assert stats["evals"]["model__pack"]["metrics"] == [{"mean": 0.5}]

    back = load_run(import_job(job, tmp_path / "back"))
    assert (back.manifest, back.records) == (run.manifest, run.records)
    assert all(back.transcript(record).attempt == run.transcript(record).attempt for record in run.records.values())


def test_labels_origin_new_settings_and_problems_survive_the_round_trip(tmp_path):
    run = in_memory({"v": {"A-1": 100}}, label={"prompt": "v2"}, gate=Gate(fail_under=["50"]))
    variant = Variant(name="v", api="responses", stream=True, header={"api-key": "KEY"}, system_prompt="Be brief.")
    origin = Origin(commit="c0ffee", branch="main", job_url="https://ci.example/7")
    settings = run.manifest.settings.model_copy(update={"variants": (variant,)})
    manifest = run.manifest.model_copy(update={"origin": origin, "settings": settings})
    usage = Usage(input_tokens=9, output_tokens=1, cached_tokens=2, cache_write_tokens=3, cost_usd=0.5)
    (record,) = (each.model_copy(update={"usage": usage}) for each in run.records.values())
    told = Transcript(attempt=Attempt(steps=[Step(source="agent", usage=usage)], usage=usage))
    run = store(tmp_path / "run", manifest, [(record, told)])
    summary = conclude(run, problems=["a file could not be collected"])

    back = import_job(export_job(run, tmp_path / "job"), tmp_path / "back")

    imported = load_run(back)
    assert (imported.manifest, imported.records) == (manifest, run.records)
    assert imported.transcript(*imported.records.values()) == told
    assert load_summary(back) == summary
    assert summary.gate.decision == "undecided"


def test_a_damaged_record_in_our_own_export_is_refused(tmp_path):
    job = export_job(on_disk(tmp_path / "run", {"v": {"A-1": 100}}), tmp_path / "job")
    (path,) = job.glob("*/result.json")
    path.write_text(path.read_text().replace('"attempt": 1', '"attempt": "one"'))
    with pytest.raises(InputError, match=r"result\.json: attempt: must be a whole number"):
        import_job(job, tmp_path / "back")


def test_variants_that_share_an_agent_and_a_model_stay_apart(tmp_path):
    run = on_disk(tmp_path / "run", {"hot": {"A-1": 0}, "cold": {"A-1": 100}}, conditions={"open_book": True})
    evals = read(export_job(run, tmp_path / "job") / "result.json")["stats"]["evals"]
    assert set(evals) == {"hot-open-book__pack", "cold-open-book__pack"}


def test_an_export_overwrites_nothing(tmp_path):
    run = on_disk(tmp_path / "run", {"v": {"A-1": 100}})
    with pytest.raises(InputError, match="not empty"):
        export_job(run, tmp_path)


@pytest.mark.parametrize(
    ("reward", "exception", "expected"),
    [
        (1, None, ("pass", 100, "finished")),
        (0.5, None, ("partial", 50, "finished")),
        (1, "AgentTimeoutError", ("pass", 100, "agent_timeout")),
        (None, "VerifierTimeoutError", ("fail", 0, "verifier_timeout")),
        (0, "ApiRateLimitError", ("error", None, "throttled")),
        (None, "SomethingNew", ("error", None, "harness_error")),
    ],
)
def test_an_imported_trial_is_a_score_or_an_error(tmp_path, reward, exception, expected):
    write_trial(tmp_path / "job", "a", reward, exception)
    (record,) = load_run(import_job(tmp_path / "job", tmp_path / "run")).records.values()
    assert (record.status, record.score, record.stop_reason, record.discipline) == (*expected, None)
    assert (record.pack, record.scenario, record.model) == ("tasks", "a", "p/m")


def test_an_import_keeps_attempts_traces_and_conditions(tmp_path):
    call = {"tool_call_id": "c", "function_name": "bash_command", "arguments": {"keystrokes": "ls\n"}}
    acts = {"source": "agent", "message": "", "tool_calls": [call], "observation": {"results": [{"content": "a.txt"}]}}
    steps = [{"source": "user", "message": [{"type": "text", "text": "List."}]}, acts]
    job = tmp_path / "job"
    write_trial(job, "a", 1, trajectory={"steps": steps}, agent_result={"n_input_tokens": 7})
    damaged = write_trial(job, "a", 0, trajectory={"steps": 3})
    (tmp_path / "private").write_text("not the job's")
    (damaged / "exception.txt").symlink_to(tmp_path / "private")
    (job / "result.json").write_text('{"n_total_trials": 3}')

    run = load_run(import_job(job, tmp_path / "run"))
    first, second = run.records.values()
    transcript = run.transcript(first)
    assert (transcript.prompt, transcript.attempt.commands, first.usage.input_tokens) == ("List.", ["ls\n"], 7)
    assert transcript.attempt.calls[0].stdout == "a.txt"
    assert (second.attempt, list(run.transcript(second).logs)) == (2, ["import"])
    assert run.manifest.settings.conditions.timeout_multiplier == 2
    assert read(run.folder / "summary.json")["results"][0]["score"] == 50
    assert "no result for 1 of its trials" in (run.folder / "summary.md").read_text()


def test_what_is_not_a_job_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(InputError, match="not a Harbor job"):
        import_job(tmp_path / "nothing", tmp_path / "run")
    write_trial(tmp_path / "job", "a", 1, agent_info=None)
    with pytest.raises(InputError, match=r"result\.json: agent_info: "):
        import_job(tmp_path / "job", tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("reward", "exception", "expected"),
    [
        (1, None, (100, "finished")),
        (1, "AgentTimeoutError", (100, "agent_timeout")),
        (None, "VerifierTimeoutError", (50, "verifier_timeout")),
        (None, "RuntimeError", (None, "harness_error")),
        (None, "ApiRateLimitError", (None, "throttled")),
    ],
)
def test_a_trial_of_several_steps_is_judged_by_all_of_them(tmp_path, reward, exception, expected):
    first = {"step_name": "one", "verifier_result": {"rewards": {"reward": 1}}, "agent_result": {"n_input_tokens": 3}}
    second = first | {"step_name": "two", "verifier_result": reward and first["verifier_result"]}
    second["exception_info"] = exception and {"exception_type": exception}
    folder = write_trial(tmp_path / "job", "task", 1, step_results=[first, second])
    for name in ("one", "two"):
        (folder / f"steps/{name}/agent").mkdir(parents=True)
        trajectory = {"steps": [{"source": "user", "message": name}]}
        (folder / f"steps/{name}/agent/trajectory.json").write_text(json.dumps(trajectory))

    run = load_run(import_job(tmp_path / "job", tmp_path / "run"))

    (record,) = run.records.values()
    assert (record.score, record.stop_reason, record.usage.input_tokens) == (*expected, 6)
    assert [step.text for step in run.transcript(record).attempt.steps] == ["one", "two"]


def test_files_that_a_container_kept_to_itself_cost_the_trace_and_not_the_result(tmp_path, monkeypatch):
    trial = write_trial(tmp_path / "job", "a", 1, trajectory={"steps": []})
    (trial / "agent/oracle.txt").write_text("kept")
    really_open = Path.open

    def open_as_another_user(path, *args, **options):  # A file's mode would not hold if the tests run as root.
        if path.parent == trial / "agent":
            raise PermissionError(errno.EACCES, "Permission denied")
        return really_open(path, *args, **options)

    monkeypatch.setattr(Path, "open", open_as_another_user)
    run = load_run(import_job(tmp_path / "job", tmp_path / "run"))

    (record,) = run.records.values()
    assert record.score == 100
    assert {name for name, text in run.transcript(record).logs.items() if "denied" in text} == {"oracle", "import"}
