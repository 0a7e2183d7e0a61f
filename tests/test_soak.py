"""A long run through a server that keeps failing gives the scores of a clean one, and leaves nothing behind."""

import collections
import hashlib
import io
import itertools
import threading
import uuid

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


@pytest.fixture
def marked_image(docker, our_image):
    """Containers inherit its label, which tells them from those of other tests."""
    api, mark = docker.containers.engine.api, f"soak-{uuid.uuid4().hex}"
    list(api.build(fileobj=io.BytesIO(f"FROM {our_image}\nLABEL {mark}=1".encode()), tag=mark, rm=True))
    yield mark
    api.remove_image(mark, force=True)


@pytest.mark.heavy
def test_400_attempts_with_a_fifth_of_requests_failing(pytester, monkeypatch, tmp_path, local, docker, marked_image):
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

    def scores(script, *args, workspace="local"):
        options = ("--bench-attempts=20", "--bench-fail-under=0", f"--basetemp={project.path / 'base'}")
        with ScriptedServer(script) as server:
            assert project.run(*model(server), *options, "--tb=no", "-rE", *args, workspace=workspace).ret == 0
        return {(record["scenario"], record["attempt"]): record["score"] for record in project.records()}

    clean, flaky_model = scores(uneven_model), failing_every_fifth(uneven_model, counts)

    assert len(clean) == 400
    assert set(clean.values()) == {0, 88, 100}
    assert scores(flaky_model, "--bench-jobs=50") == clean
    assert counts["faults"] >= 149
    quarter = ("--bench-attempts=5", "-n", "2", "--bench-jobs=10", f"--bench-image={marked_image}")
    assert scores(flaky_model, *quarter, workspace="docker") == {key: clean[key] for key in clean if key[1] <= 5}
    assert docker.containers.engine.api.containers(all=True, filters={"label": marked_image}) == []
    assert list(tmp_path.iterdir()) == []
    others = (one for one in psutil.process_iter(["environ"]) if one.pid != psutil.Process().pid)
    assert [one for one in others if (one.info["environ"] or {}).get("SOAK_MARK") == str(tmp_path)] == []
