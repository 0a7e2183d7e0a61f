"""Datasets that live elsewhere: a git repository at a revision, or an entry of a `registry.json`."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

from filelock import FileLock

from pytest_termbench.formats.layouts import TASK_FILE
from pytest_termbench.formats.terminal_bench.registry import TaskSource, look_up, without_login
from pytest_termbench.support.places import datasets_folder
from pytest_termbench.values.errors import InputError

_GIT_SECONDS = 1800
# The revision follows the last @ that comes after the host, as in git@host:org/name@v1.
_URL_AND_REVISION = re.compile(r"(?P<url>(?:\w+://[^/]*/|[^/:]+:|[^@]*/|\.)[^@]*)@(?P<revision>.+)")


def fetch_dataset(source: str, registry: str | None, say: Callable[[str], None]) -> Path:
    """Return the cached folder of task folders for `URL@REVISION`, or for `name@version` in `registry`."""
    if match := _URL_AND_REVISION.fullmatch(source):
        url = match["url"] if ":" in match["url"] else os.path.abspath(match["url"])
        if ":" in url or Path(url).exists() or registry is None:
            name = re.split(r"[/:]", url.rstrip("/").removesuffix(".git").rstrip("/"))[-1]
            return _checkout(url, match["revision"], say, name)
    if registry is None:
        raise InputError(
            f"--bench-dataset {source}: give a git URL with a revision (URL@REVISION), "
            "or name@version together with --bench-registry"
        )
    name, tasks = look_up(source, registry)
    return _gather(name, tasks, say)


def _gather(name: str, tasks: Sequence[TaskSource], say: Callable[[str], None]) -> Path:
    folders = {}
    for task in tasks:
        folder = Path(task.path)
        if task.git_url:
            root = _checkout(task.git_url, task.git_commit_id or "HEAD", say)
            folder = (root / task.path).resolve()
            if not folder.is_relative_to(root.resolve()):
                raise InputError(f"the path of the task {task.name!r} leads out of its repository: {task.path}")
        if not (folder / TASK_FILE).is_file():
            raise InputError(f"the task {task.name!r} of {name} has no task.toml in {task.git_url or ''} {task.path}")
        if (short := _folder_name(PurePosixPath(task.name).name)) in folders:
            raise InputError(f"the dataset {name} has two tasks named {short!r}")
        folders[short] = folder

    def copy(target: Path) -> None:
        for short, folder in folders.items():
            shutil.copytree(folder, target / short, symlinks=True, ignore=shutil.ignore_patterns(".git"))

    # A task on this machine may be edited at any time, and is then copied again.
    edits = [_state(Path(task.path)) for task in tasks if not task.git_url]
    return _cached([sorted(map(str, folders.items())), edits], name, copy)


def _state(folder: Path) -> list[tuple[str, int]]:
    return sorted((str(path), path.lstat().st_ctime_ns) for path in folder.rglob("*"))


def _checkout(url: str, revision: str, say: Callable[[str], None], name: str = "repository") -> Path:
    shown = without_login(url)
    if url.startswith("-") or not re.fullmatch(r"\w[\w./+@-]*", revision):
        raise InputError(f"{shown}@{revision} is not a git URL with a commit, tag or branch")

    def fetch(target: Path) -> None:
        say(f"Fetching {shown} at {revision}")
        with tempfile.TemporaryDirectory(dir=target.parent) as objects:
            try:
                _git(objects, "init", "--bare")
                commit = _fetch_commit(objects, url, revision)
                _git(objects, f"--work-tree={target}", "checkout", "--force", "--detach", commit)
            except InputError as error:
                raise InputError(f"cannot fetch {shown} at {revision}: {str(error).replace(url, shown)}") from None

    return _cached([url, revision], name, fetch)


def _fetch_commit(objects: str, url: str, revision: str) -> str:
    try:
        _git(objects, "fetch", "--depth=1", "--", url, revision)
        found = "FETCH_HEAD"
    except InputError:
        if not re.fullmatch(r"[0-9a-f]{4,64}", revision):
            raise
        # A short hash cannot be asked for, and some servers give out no commit by its hash.
        _git(objects, "fetch", "--tags", "--", url, "+refs/heads/*:refs/remotes/origin/*")
        found = revision
    return _git(objects, "rev-parse", "--verify", f"{found}^{{commit}}")


def _git(objects: str, *arguments: str) -> str:
    # A hook that runs us has set these for another repository.
    inherited = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")
    env = {name: value for name, value in os.environ.items() if name not in inherited}
    env |= {"GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh"}
    command = ["git", "-c", "core.autocrlf=false", f"--git-dir={objects}", *arguments]
    try:
        done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_GIT_SECONDS)
    except FileNotFoundError:
        raise InputError("git is not installed") from None
    except subprocess.TimeoutExpired:
        raise InputError(f"git did not finish in {_GIT_SECONDS} s") from None
    if done.returncode:
        raise InputError(done.stderr.decode(errors="replace").strip())
    return done.stdout.decode().strip()


def _cached(key: object, name: str, fill: Callable[[Path], None]) -> Path:
    """Fill a folder once, whatever the number of workers. It appears whole or not at all."""
    home = datasets_folder() / hashlib.sha256(json.dumps(key).encode()).hexdigest()[:16]
    folder = home / _folder_name(name)
    if folder.is_dir():
        return folder
    try:
        home.mkdir(parents=True, exist_ok=True)
        with FileLock(home / ".lock"), tempfile.TemporaryDirectory(dir=home) as scratch:
            if not folder.is_dir():
                draft = Path(scratch, "draft")
                draft.mkdir()
                fill(draft)
                draft.rename(folder)
    except OSError as error:
        raise InputError(f"cannot store the dataset {name} in {home}: {error}") from error
    return folder


def _folder_name(name: str) -> str:
    return re.sub(r"[^\w.+-]", "-", name).lstrip(".") or "dataset"
