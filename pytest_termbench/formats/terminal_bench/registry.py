"""Harbor's `registry.json`: datasets by name and version."""

import hashlib
import http.client
import json
import os
import re
import urllib.request
from pathlib import Path

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from pytest_termbench.support.lookup import suggestion
from pytest_termbench.support.places import datasets_folder
from pytest_termbench.support.text_files import decode_text, read_text
from pytest_termbench.support.validation import problems
from pytest_termbench.values.errors import InputError

_MAX_BYTES = 256 * 1024 * 1024


class TaskSource(BaseModel):
    name: str
    path: str
    git_url: str | None = None
    git_commit_id: str | None = None


class _Dataset(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str
    version: str
    tasks: list[TaskSource]

    @property
    def label(self) -> str:
        return f"{self.name}@{self.version}"


def look_up(source: str, registry: str) -> tuple[str, list[TaskSource]]:
    """Return the name and tasks of `name@version`. The version may be left out where there is only one."""
    if re.match(r"https?://", registry):
        dataset = _from_server(source, registry)
        return dataset.name, dataset.tasks
    path = Path(registry) / "registry.json" if Path(registry).is_dir() else Path(registry)
    dataset = _choose(source, registry, read_text(path, _MAX_BYTES))
    return dataset.name, [task if task.git_url else _located(task, path.parent) for task in dataset.tasks]


def without_login(url: str) -> str:
    """Return the URL without its user and password."""
    return re.sub(r"^(\w[\w+.-]*://)[^/]*@", r"\1", url)


def _located(task: TaskSource, beside: Path) -> TaskSource:
    """Make a local path absolute. It starts at the registry's folder or, as in Harbor, at the current one."""
    folder = beside / task.path if (beside / task.path).is_dir() else Path(task.path)
    return task.model_copy(update={"path": os.path.abspath(folder)})


def _from_server(source: str, url: str) -> _Dataset:
    """Fetch a dataset's entry and keep it, so that every worker and later run gets the same tasks, offline too."""
    kept = datasets_folder() / f"{hashlib.sha256(f'{url} {source}'.encode()).hexdigest()[:16]}.json"
    if kept.is_file():
        return _Dataset.model_validate_json(kept.read_bytes())
    shown = without_login(url).partition("?")[0]
    if without_login(url) != url:  # urllib would take it for a part of the host's name, and quote it in its error.
        raise InputError(f"cannot read the registry {shown}: a login in its URL is not supported; download the file")
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            dataset = _choose(source, shown, decode_text(response.read(_MAX_BYTES)))
        for task in dataset.tasks:
            if not task.git_url:
                raise InputError(f"{shown}: the task {task.name!r} has no git_url, which a remote registry must give")
        kept.parent.mkdir(parents=True, exist_ok=True)
        draft = kept.with_suffix(f".{os.getpid()}")
        draft.write_text(dataset.model_dump_json(), encoding="utf-8")
        draft.replace(kept)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise InputError(f"cannot read the registry {shown}: {error}") from None
    return dataset


def _choose(source: str, registry: str, text: str) -> _Dataset:
    try:
        data = json.loads(text)
        datasets = TypeAdapter(list[_Dataset]).validate_python(data)
    except ValidationError as error:
        raise InputError(f"{registry} is not a registry of datasets: {problems(error, data)[0]}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{registry} is not a registry of datasets: not valid JSON: {error}") from None
    found = [dataset for dataset in datasets if source in (dataset.label, dataset.name)]
    if not found:
        raise InputError(f"{registry} has no dataset {source!r}; {suggestion(source, (d.label for d in datasets))}")
    if len(found) > 1:
        raise InputError(f"{source!r} has several versions; choose from {', '.join(d.label for d in found)}")
    if not found[0].tasks:
        raise InputError(f"the dataset {source!r} in {registry} has no tasks")
    return found[0]
