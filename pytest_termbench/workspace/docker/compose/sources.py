"""A look at a Compose file before Compose gets it, since Compose reads the files that it names and fetches URLs."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from pytest_termbench.support.text_files import read_text
from pytest_termbench.values.errors import InputError
from pytest_termbench.workspace.docker.compose.keys import mapping, sequence

_REMOTE = re.compile(r"[a-z][a-z0-9+.-]*://|[\w.-]+@[\w.-]+:|github\.com[/:]", re.IGNORECASE)
_MAX_FILES = 100


class Request(NamedTuple):
    """Something that a file asks for, with the kind of host access that allows it, or None if none does."""

    kind: str | None
    what: str


class _Loader(yaml.SafeLoader):
    """Knows Compose's two tags, and no tag by which a key could mean one thing here and another there."""


def _untagged(loader: yaml.SafeLoader, node: yaml.Node) -> Any:
    if isinstance(node, yaml.MappingNode):
        return loader.construct_mapping(node, deep=True)
    return loader.construct_sequence(node, deep=True) if isinstance(node, yaml.SequenceNode) else node.value


def _refused(loader: yaml.SafeLoader, node: yaml.Node) -> Any:
    return loader.construct_undefined(node)


for _tag in ("!reset", "!override", *(f"tag:yaml.org,2002:{name}" for name in ("timestamp", "value"))):
    _Loader.add_constructor(_tag, _untagged)
for _name in ("binary", "omap", "pairs", "set"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_name}", _refused)


def documents(file: Path) -> list[Mapping[str, Any]]:
    """Return the file's YAML documents as they are written, or raise `InputError`."""
    try:
        found = [each for each in yaml.load_all(read_text(file), _Loader) if each is not None]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise InputError.at(file, line, None, f"not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError.at(file, None, None, f"not valid YAML: {' '.join(str(error).split())}") from None
    if not all(isinstance(each, dict) and isinstance(each.get("services") or {}, dict) for each in found):
        raise InputError.at(file, None, None, "must be a mapping, with a mapping of `services`")
    return found


def is_remote(path: str) -> bool:
    return bool(_REMOTE.match(path))


def is_inside(path: Path | str, task: Path) -> bool:
    """Say whether the path is in the task's folder, with every link followed."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(task))


def unreadable_names(document: Mapping[str, Any]) -> Iterator[str]:
    """Yield each name of a file for Compose to read of which we cannot tell where it leads."""
    for key, name, _ in _named_files(document):
        if is_remote(name) or "$" in name:
            yield f"{key}: {name} (a file named by {'a URL' if is_remote(name) else 'a variable'})"


def outside_reads(file: Path, task: Path) -> Iterator[Request]:
    """Yield each file beyond the task that Compose would read."""
    # A relative name starts at its own file or at a project's folder, by Compose's version. So all are tried.
    waiting: list[tuple[Path, tuple[Path, ...]]] = [(file, (file.parent,))]
    seen = set()
    if not is_inside(file, task):
        yield Request("host-mounts", f"{file.name}, a link out of the task")
    while waiting:
        path, folders = waiting.pop()
        if (path, folders) in seen:
            continue
        seen.add((path, folders))
        if len(seen) > _MAX_FILES:
            yield Request(None, f"more than {_MAX_FILES} files by `include` and `extends`")
            return
        if links := [folder / ".env" for folder in folders if _leads_out(folder / ".env", task)]:
            yield Request("host-mounts", f"{links[0]}, which leads out of the task")
        for document in documents(path):
            yield from (Request(None, problem) for problem in unreadable_names(document))
            for key, name, entry in _named_files(document):
                places = _places(folders, [name])
                if name.startswith("~") or any(_leads_out(place, task) for place in places):
                    yield Request("host-mounts", f"{key}: {name}")
                if entry is not None:
                    more = _places(folders, sequence(entry.get("project_directory")))
                    more += [first.parent for first in _places(folders, sequence(entry.get("path"))[:1])]
                    waiting += [
                        (place, tuple(dict.fromkeys((*folders, *more, place.parent))))
                        for place in places
                        if place.is_file()
                    ]


def _places(folders: tuple[Path, ...], names: list[Any]) -> list[Path]:
    """Return where the names may lead. Compose takes `..` out of some before it follows links, and not of others."""
    joined = [folder / str(name).replace("\0", "") for folder in folders for name in names]
    return list(dict.fromkeys(place for path in joined for place in (Path(os.path.normpath(path)), path)))


def _leads_out(path: Path, task: Path) -> bool:
    return os.path.exists(path) and not is_inside(path, task)


def _named_files(document: Mapping[str, Any]) -> Iterator[tuple[str, str, Mapping[str, Any] | None]]:
    """Yield the key and the name of each file that Compose reads, and for a Compose file the entry that names it."""
    for item in sequence(document.get("include")):
        entry = mapping(item) or {"path": item}
        yield from (("include", str(name), entry) for name in sequence(entry.get("path")))
        for key in ("env_file", "project_directory"):
            yield from ((f"include.{key}", str(name), None) for name in sequence(entry.get(key)))
    for name, service in mapping(document.get("services")).items():
        settings = mapping(service)
        if base := mapping(settings.get("extends")).get("file"):
            yield f"services.{name}.extends", str(base), {}
        for key in ("env_file", "label_file"):
            for item in sequence(settings.get(key)):
                yield f"services.{name}.{key}", str(mapping(item).get("path", item)), None
