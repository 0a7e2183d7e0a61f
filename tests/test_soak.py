"""A long run through a server that keeps failing gives the scores of a clean one, and leaves nothing behind."""

import collections
import hashlib
import itertools
import threading

import psutil
import pytest

from pytest_termbench.agents.scripted_server import ScriptedServer, bash, drop, error, raw, solution
from tests.support.project import Project, model, scenario, wanted

PASSING_FAULTS = [
    error(429, "slow down", headers={"Retry-After": "0"}),
    error(500),
    drop(),
    error(503, "Loading model", type="unavailable_error"),
    raw({"error": {"code": 502, "message": "the provider hung up"}}),
    raw({"choices": []}),
    raw("<html>Bad gateway</html>", 502),
]


def uneven_model(request):
    """Right, untidy or wrong, by the prompt alone. Prompts carry the fixture seed."""
    name = wanted(request)
    kind = hashlib.sha256(request.prompt.encode()).digest()[0] % 3
    command = [f"echo ok > {name}.txt", f"echo ok > {name}.txt; touch litter", "rm input.txt"][kind]
    if "tools" not in request.body:
        return solution(command)
    return solution() if request.turn else bash(command)


def failing_every_fifth(answer, counts):
    faults, lock = itertools.cycle(PASSING_FAULTS), threading.Lock()

    def reply(request):
        with lock:
            counts["requests"] += 1
            if counts["requests"] % 5 == 0:
                counts["faults"] += 1
                return next(faults)
        return answer(request)

    return reply


@pytest.mark.heavy
def test_400_attempts_with_a_fifth_of_requests_failing(pytester, monkeypatch, tmp_path, local):
    project, counts = Project(pytester, monkeypatch), collections.Counter()
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("SOAK_MARK", str(tmp_path))
    seeded = {"setup": 'echo "$SEED" > "$EXPECTED/seed"'}
    project.pack(
        *(
            scenario(f"s{n}", mode=mode, prompt=f"Write ok to s{n}.txt ({{{{ expected.seed }}}})", **seeded)
            for n, mode in enumerate(["oneshot", "multiround"] * 10)
        )
    )

    for name, script in (("clean", uneven_model), ("flaky", failing_every_fifth(uneven_model, counts))):
        with ScriptedServer(script) as server:
            options = ("-n", "4", "--bench-attempts=20", f"--bench-dir={name}", "--bench-fail-under=0", "--tb=no")
            assert project.run(*model(server), *options, f"--basetemp={project.path / 'base'}").ret == 0

    def scores(name):
        return {(record["scenario"], record["attempt"]): record["score"] for record in project.records(name)}

    assert counts["faults"] >= 149
    assert len(scores("clean")) == 400
    assert set(scores("clean").values()) == {0, 88, 100}
    assert scores("flaky") == scores("clean")
    assert list(tmp_path.iterdir()) == []
    others = (one for one in psutil.process_iter(["environ"]) if one.pid != psutil.Process().pid)
    assert [one for one in others if (one.info["environ"] or {}).get("SOAK_MARK") == str(tmp_path)] == []
    assert psutil.Process().children() == []
