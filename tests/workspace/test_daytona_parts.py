"""What the daytona back end does with no service: checking the set-up, rewriting Dockerfiles and sharing room."""

import base64
import json
import subprocess
import sys
import threading
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

import pytest

from pytest_termbench.testing.helpers import LONG, serving, wait_until
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.workspace.daytona import room
from pytest_termbench.workspace.daytona.base_images import UnreadableError, read_configuration
from pytest_termbench.workspace.daytona.recipe import Recipe
from pytest_termbench.workspace.daytona.task_dockerfile import TaskDockerfile
from pytest_termbench.workspace.registry import create_backend
from pytest_termbench.workspace.spec import Dockerfile, NamedImage, WorkspaceSpec
from tests.support.registry import stand_in_registry


def refusal():
    with pytest.raises(AttemptError) as caught:
        create_backend("daytona", print)
    assert caught.value.fatal
    return str(caught.value)


def test_a_missing_key_and_the_old_variable_are_named(monkeypatch):
    assert "set DAYTONA_API_KEY" in refusal()
    # With no key, nothing could be sent even if this refusal were missing.
    monkeypatch.delenv("DAYTONA_V2_API_URL")
    monkeypatch.setenv("DAYTONA_API_URL", "http://127.0.0.1:9")
    assert "Set DAYTONA_V2_API_URL" in refusal()


def test_an_old_or_missing_sdk_is_named(tmp_path, monkeypatch):
    (info := tmp_path / "daytona-0.242.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: daytona\nVersion: 0.242.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "not 0.242.0: pip install 'pytest-termbench[daytona]'. Harbor" in refusal()
    monkeypatch.setattr(sys, "path", [])
    assert refusal().endswith("needs Daytona's SDK: pip install 'pytest-termbench[daytona]'")


def test_the_back_ends_class_does_not_import_the_sdk():
    script = "import sys, pytest_termbench.workspace.daytona.backend; sys.exit('daytona' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ("COPY . /app", "COPY task/ /app"),
        ("copy --chown=1 a ../b/ \\\n# why\n  /c* /app/", "COPY --chown=1 task/a task/b/ task/c* /app/"),
        ('COPY ["a b", "/c d"]', 'COPY ["task/a b", "/c d"]'),
        ("COPY a <<END /b/\nCOPY x y\nEND", "COPY task/a <<END /b/\nCOPY x y\nEND"),
        ("COPY --from=0 /a /b", "COPY --from=3 /a /b"),
        ("COPY --from=termbench/debian:1 /a /b", "COPY --from=termbench-debian /a /b"),
        ("ADD a.tar http://127.0.0.1/a /b/", "ADD task/a.tar http://127.0.0.1/a /b/"),
        ("ARG U=http://127.0.0.1\nADD ${U}/a $F /b/", "ARG U=http://127.0.0.1\nADD ${U}/a task/$F /b/"),
        ("RUN --mount=target=/a ls", "RUN --mount=target=/a,source=task/ ls"),
        ("RUN --mount=type=bind,src=b,dst=/a ls", "RUN --mount=type=bind,dst=/a,source=task/b ls"),
        ("RUN --mount=type=cache,dst=/a echo from=0 .", "RUN --mount=type=cache,dst=/a echo from=0 ."),
        ('ARG OTHER="a b" GIVEN=old', 'ARG OTHER="a b" GIVEN="\\$x \\"y\\""'),
    ],
)
def test_an_instruction_means_the_same_beside_our_files_and_stages(given, sent):
    task = TaskDockerfile(f"# syntax=x\nFROM a\n{given}", {"GIVEN": '$x "y"'}, None, 3)
    assert (task.head, task.body) == ("# syntax=x\n", f"FROM a\n{sent}\n")


def test_a_stage_inherits_from_the_one_that_it_starts_from():
    text = """ARG BASE=a:1
FROM ${BASE} AS One
SHELL ["bash", "-c"]
HEALTHCHECK --interval=1m30s --retries=2 CMD test -e /up
FROM b
ENTRYPOINT ["other"]
FROM one
ENTRYPOINT serve $PORT
"""
    stage = TaskDockerfile(text, {}, None, 0).last
    assert (stage.base, stage.entrypoint) == ("a:1", ("bash", "-c", "serve $PORT"))
    assert stage.healthcheck == {"Test": ["CMD-SHELL", "test -e /up"], "Interval": 90 * 10**9, "Retries": 2}
    with pytest.raises(ValueError, match="no stage 'two'"):
        TaskDockerfile(text, {}, "two", 0)


def test_an_image_is_known_by_its_content_however_it_was_saved(tmp_path):
    def key(data, other=b""):
        (tmp_path / "Dockerfile").write_bytes(data)
        (tmp_path / "other").write_bytes(other)
        return Recipe(WorkspaceSpec(Dockerfile(tmp_path))).key

    (tmp_path / ".dockerignore").write_text("Dockerfile")
    assert key(b"FROM a\nCOPY . /\n") == key("FROM a\r\nCOPY . /\r\n".encode("utf-16"))
    assert key(b"FROM a\nCOPY . /\n") != key(b"FROM a\nCOPY . /\n", b"changed")
    with pytest.raises(AttemptError, match="not for linux/s390x"):
        Recipe(WorkspaceSpec(NamedImage("a", "linux/s390x")))


def test_a_base_images_configuration_is_read_with_dockers_login(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    (tmp_path / "config.json").write_text('{"auths": {}}')
    with stand_in_registry("me:word") as registry:
        name = registry.add("amd64", "arm64")
        with pytest.raises(UnreadableError, match="401"):
            read_configuration(name, "arm64")
        login = {registry.host: {"auth": base64.b64encode(b"me:word").decode()}}
        (tmp_path / "config.json").write_text(json.dumps({"auths": login}))
        assert "MADE_FOR=arm64" in read_configuration(name, "arm64")["Env"]


def test_a_registry_that_wants_a_token_gets_one_from_its_realm(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    (tmp_path / "config.json").write_text('{"auths": {}}')
    bodies = {
        "/token?service=here&scope=repository%3Aa%2Fb%3Apull": {"token": "granted"},
        "/v2/a/b/manifests/sha256:1": {"config": {"digest": "sha256:2"}},
        "/v2/a/b/blobs/sha256:2": {"config": {"Entrypoint": ["serve"]}},
    }

    def answer(connection):
        request = connection.recv(65536).decode()
        path = request.split()[1]
        status = 200 if path.startswith("/token") or "Bearer granted" in request else 401
        body = json.dumps(bodies[path] if status == 200 else {})
        asked = f'Bearer realm="http://127.0.0.1:{port}/token",service="here",scope="repository:a/b:pull"'
        connection.sendall(f"HTTP/1.0 {status} -\r\nWWW-Authenticate: {asked}\r\n\r\n{body}".encode())

    with serving(answer) as port:
        assert read_configuration(f"127.0.0.1:{port}/a/b:1@sha256:1", "amd64") == {"Entrypoint": ["serve"]}


class Account:
    """A stand-in for an account's limit, with `others` sandboxes that are not ours."""

    def __init__(self, most, others=0, limit="max_concurrent_sandboxes"):
        self.most, self.used, self.limit, self.refusals = most, others, limit, 0
        self.room, self._lock = room.Room("test"), threading.Lock()

    def take(self):
        def create():
            with self._lock:
                if self.used >= self.most or self.limit == "max_memory":
                    self.refusals += 1
                    raise room.NoRoomError("full", self.limit, self.used, self.most)
                self.used += 1

        return self.room.take(create, lambda _: None, lambda: None)[1]

    def give(self, place):
        self.room.leave(place)
        with self._lock:
            self.used -= 1
        self.room.free(place)


@pytest.fixture
def quick(monkeypatch, tmp_path):
    monkeypatch.setenv("TERMBENCH_CACHE", str(tmp_path))
    monkeypatch.setattr(room, "POLL_SECONDS", 0.01)


def test_of_attempts_that_each_need_a_second_sandbox_one_gives_way_and_then_none(quick):
    account, both_hold = Account(2), threading.Barrier(2)

    def attempt(meet=lambda: None):
        first = account.take()
        try:
            meet()
            account.give(account.take())
        except AttemptError as error:
            return str(error)
        finally:
            account.give(first)
        return "done"

    with ThreadPoolExecutor(8) as pool:
        done, error = sorted(pool.map(attempt, [both_hold.wait] * 2, timeout=LONG))
        assert (done, "this one gives way" in error) == ("done", True)
        later = [pool.submit(attempt, lambda: threading.Event().wait(0.002)) for _ in range(40)]
        assert {each.result(LONG) for each in later} == {"done"}


def test_an_attempt_that_gives_up_its_sandbox_for_another_comes_before_new_ones(quick, monkeypatch):
    monkeypatch.setattr(room, "POLL_SECONDS", 10 * LONG)
    account = Account(1)
    with ThreadPoolExecutor(1) as old, ThreadPoolExecutor(1) as new:
        agents = old.submit(account.take).result()
        waiting = new.submit(account.take)
        wait_until(lambda: account.room._refusal)
        old.submit(account.room.put_first)
        account.room.leave(agents)
        verifiers = old.submit(account.take)
        wait_until(lambda: len(account.room._queue) == 2)
        account.give(agents)
        (first,) = wait([waiting, verifiers], LONG, FIRST_COMPLETED).done
        account.give(first.result())
    assert first is verifiers


def test_room_that_comes_while_a_refusal_is_on_its_way_is_used_at_once(quick, monkeypatch):
    monkeypatch.setattr(room, "POLL_SECONDS", 10 * LONG)
    account = Account(1)
    held = [account.take()]

    def create():
        if held:
            account.give(held.pop())
            raise room.NoRoomError("full", account.limit, 1, 1)
        return "made"

    assert account.room.take(create, lambda _: None, lambda: None)[0] == "made"


def test_what_can_never_fit_is_refused_at_once(quick):
    alone = Account(1)
    alone.take()
    with pytest.raises(AttemptError, match="needs a higher limit"):
        alone.take()
    for account, fatal in ((Account(0), True), (Account(4096, limit="max_memory"), False)):
        with pytest.raises(AttemptError, match="can never fit") as caught:
            account.take()
        assert (caught.value.fatal, account.refusals) == (fatal, 1)


def test_other_peoples_sandboxes_are_waited_for_but_not_for_ever(quick, monkeypatch):
    account = Account(1, others=1)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(account.take)
        wait_until(lambda: account.refusals > 2)
        account.used = 0
        account.give(waiting.result(LONG))
    account.used = 1
    monkeypatch.setattr(room, "PATIENCE", 0.1)
    with pytest.raises(AttemptError, match="has had no room"):
        account.take()
