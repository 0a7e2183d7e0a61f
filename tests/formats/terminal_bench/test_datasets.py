import functools
import json
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from pytest_termbench.formats.terminal_bench.datasets import fetch_dataset
from pytest_termbench.values.errors import InputError
from tests.support.tasks import load, write_task


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TERMBENCH_CACHE", str(tmp_path / "cache"))


def git(folder, *arguments):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    return subprocess.check_output(["git", "-C", folder, *identity, *arguments], text=True).strip()


@pytest.fixture
def repository(tmp_path):
    """The task `one` at the tag v1, and `two` as well on main."""
    folder = write_task(tmp_path, name="one").parent
    git(folder, "init", "-q", "-b", "main")
    for tag, name in (("v1", "one"), ("v2", "two")):
        write_task(tmp_path, name=name)
        git(folder, "add", ".")
        git(folder, "commit", "-qm", name)
        git(folder, "tag", "-am", tag, tag)
    return folder


def registry(folder, *tasks):
    path = folder / "registry.json"
    path.write_text(json.dumps([{"name": "mine", "version": "2.0", "description": "", "tasks": tasks}]))
    return str(path)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("kind", ["tag", "hash", "short hash"])
def test_a_revision_is_fetched_once(repository, kind):
    commit = git(repository, "rev-parse", "v1^{commit}")
    source = f"file://{repository}@" + {"tag": "v1", "hash": commit, "short hash": commit[:8]}[kind]
    said = []
    with ThreadPoolExecutor(3) as workers:
        (folder,) = set(workers.map(lambda _: fetch_dataset(source, None, said.append), range(3)))
    shutil.rmtree(repository)
    assert fetch_dataset(source, None, said.append) == folder
    assert (names(folder), load(folder / "one").pack.name, len(said)) == (["one"], "dataset", 1)


def test_a_registry_gathers_tasks_from_git_and_from_disk(tmp_path, repository):
    remote = {"name": "org/two", "path": "two", "git_url": str(repository), "git_commit_id": "v2"}
    path = registry(tmp_path, remote, {"name": "local", "path": "dataset/one"})
    folder = fetch_dataset("mine@2.0", path, print)
    assert (folder.name, names(folder)) == ("mine", ["local", "two"])
    (repository / "one/instruction.md").write_text("Edited")
    assert (fetch_dataset("mine", path, print) / "local/instruction.md").read_text() == "Edited"


def test_a_remote_registry_is_asked_once(tmp_path, repository):
    registry(tmp_path, {"name": "one", "path": "one", "git_url": str(repository)})
    with HTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/registry.json"
        folder = fetch_dataset("mine@2.0", url, print)
    assert fetch_dataset("mine@2.0", url, print) == folder
    assert names(folder) == ["one"]


@pytest.mark.parametrize("password", ["sesame", "open@sesame"])
def test_a_login_in_a_registrys_url_is_refused_and_not_shown(password):
    with pytest.raises(InputError, match=r"registry http://127\.0\.0\.1/registry\.json: a login") as raised:
        fetch_dataset("mine", f"http://user:{password}@127.0.0.1/registry.json", print)
    assert "sesame" not in str(raised.value)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{repository}@v9", "cannot fetch .* at v9"),
        ("{repository}@--upload-pack=true", "not a git URL with a commit"),
        ("--upload-pack=true:x@main", "not a git URL with a commit"),
        ("ext::true@main", "cannot fetch"),
        ("file://{repository}", "URL@REVISION"),
        ("mine@2.0", "--bench-registry"),
    ],
)
def test_a_bad_source_is_explained(repository, source, message):
    with pytest.raises(InputError, match=message):
        fetch_dataset(source.format(repository=repository), None, print)


@pytest.mark.parametrize(
    ("source", "path", "message"),
    [("mine@2.1", "one", "did you mean 'mine@2.0'"), ("mine", "../..", "leads out"), ("mine", "gone", "no task.toml")],
)
def test_a_bad_registry_entry_is_explained(tmp_path, repository, source, path, message):
    with pytest.raises(InputError, match=message):
        fetch_dataset(source, registry(tmp_path, {"name": "one", "path": path, "git_url": str(repository)}), print)
