"""Tasks with a Compose file."""

import json

import pytest

from pytest_termbench.formats.terminal_bench.compose import compose_needs, compose_problems
from pytest_termbench.values.settings import Conditions, Settings
from pytest_termbench.workspace.spec import Dockerfile, NamedImage
from tests.support.compose import SERVES, compose_spec
from tests.support.tasks import IMAGE, attempt, verifier, write_task

CLIENT = {
    "build": {"dockerfile": "Dockerfile"},
    "image": "${T_BENCH_TASK_DOCKER_CLIENT_IMAGE_NAME}",
    "container_name": "${T_BENCH_TASK_DOCKER_CLIENT_CONTAINER_NAME}",
    "command": ["sh", "-c", "sleep infinity"],
    "environment": ["TEST_DIR=${T_BENCH_TEST_DIR}"],
    "volumes": ["${T_BENCH_TASK_LOGS_PATH}:${T_BENCH_CONTAINER_LOGS_PATH}"],
}
FILES = dict.fromkeys(("Dockerfile", "client/Other"), f"FROM {IMAGE}\n")


def first_layout(tmp_path, service, name="client", **more):
    return compose_spec(tmp_path, {"services": {name: service}}, FILES, dialect="terminal-bench-1", **more)


def test_a_file_that_describes_one_plain_container_needs_no_compose(tmp_path):
    folder = tmp_path / "task/environment"
    stock = first_layout(tmp_path, CLIENT, "any-name")
    assert (stock.compose, stock.image, stock.env) == (None, Dockerfile(folder, 90), {"TEST_DIR": "/tests"})
    moved = first_layout(tmp_path, CLIENT | {"build": {"context": "client", "dockerfile": "Other"}})
    assert (moved.compose, moved.image) == (None, Dockerfile(folder / "client", 90, "Other"))
    named = first_layout(tmp_path, {"image": "other:1", "command": "sleep infinity"})
    assert (named.compose, named.image) == (None, NamedImage("other:1"))
    replaced = first_layout(tmp_path, CLIENT, settings=Settings(conditions=Conditions(image=IMAGE)))
    assert (replaced.compose, replaced.image) == (None, NamedImage(IMAGE))
    for text in ("", "services: {main: {tty: true, environment: {A: b}}}"):
        assert compose_spec(tmp_path, text).compose is None


@pytest.mark.parametrize(
    "more",
    [
        {"command": ["sh", "-c", "serve & sleep infinity"]},
        {"command": None},
        {"environment": ["KEY"]},
        {"environment": {"KEY": "${KEY:-x}"}},
        {"environment": {"MODE": 0o10}},
        {"volumes": ["./data:/data"]},
        {"build": "../.."},
        {"build": {"args": {"A": "b"}}},
        {"privileged": True},
    ],
)
def test_anything_more_is_left_to_compose(tmp_path, more):
    assert first_layout(tmp_path, CLIENT | more, "web").compose.service == "web"


@pytest.mark.parametrize(
    ("text", "problems", "needs"),
    [
        ("services:\n  a:\n   b: [", ["docker-compose.yaml:3: not valid YAML"], []),
        ("services: [a]", ["must be a mapping"], []),
        ("services: {a: {!!binary ZW52X2ZpbGU=: /a}}", ["not valid YAML"], []),
        ("services: {a: {provider: {}, x-own: 1}, main: {pid: host}}", ["a.provider", "main.pid"], ["host-namespaces"]),
        ("services: {a: {privileged: true, command: !reset [], volumes: [/a:/a]}}", [], ["host-mounts", "privileged"]),
        ("services: {a: {privileged: '${P}', cap_add: [NET_ADMIN], volumes: [/a, ./a:/b], ipc: 3}}", [], []),
    ],
)
def test_what_can_be_told_without_compose(tmp_path, text, problems, needs):
    (file := tmp_path / "docker-compose.yaml").write_text(text)
    assert all(part in found for part, found in zip(problems, compose_problems(file), strict=True))
    assert compose_needs(file) == needs


NOTES = """
import http.server, pathlib

class Notes(http.server.SimpleHTTPRequestHandler):
    def do_PUT(self):
        pathlib.Path("/srv/note").write_bytes(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.end_headers()

http.server.HTTPServer(("", 8000), Notes).serve_forever()
"""
SIDECAR = {"image": IMAGE, "command": "python3 /notes.py", "working_dir": "/srv", "volumes": ["./notes.py:/notes.py"]}
WRITES_NOTE = "#!/bin/bash\ncurl -X PUT -d 42 notes:8000\n"
HAS_NOTE = '[ "$(curl -s notes:8000/note)" = 42 ]'


@pytest.mark.heavy
def test_a_task_with_a_sidecar_rewards_work_that_is_done_there(compose, tmp_path):
    services = {
        "main": {"depends_on": {"notes": {"condition": "service_healthy"}}},
        "notes": SIDECAR | {"healthcheck": SERVES},
    }
    files = {
        "environment/docker-compose.yaml": json.dumps({"services": services}),
        "environment/notes.py": NOTES,
        "solution/solve.sh": WRITES_NOTE,
        "tests/test.sh": verifier(HAS_NOTE),
    }
    folder = write_task(tmp_path, files=files)
    solved, idle = attempt(folder, compose), attempt(folder, compose, "true")
    assert (solved.score.raw_reward, idle.score.raw_reward) == (1, 0), (solved, idle)
    assert "PUT / HTTP" in "".join(solved.evidence.logs.values())
