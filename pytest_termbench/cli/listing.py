"""`termbench list`: the scenarios below some paths, and why any cannot be run."""

import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_termbench.cli.output import print_json, print_lines
from pytest_termbench.reporting.lines import Line, aligned, wrapped
from pytest_termbench.support.places import shipped
from pytest_termbench.support.text import count, listing
from pytest_termbench.values.errors import InputError, InputWarning

if TYPE_CHECKING:
    from pytest_termbench.formats.protocol import Task

_MOST_NAMED = 20


def add_arguments(add: Callable[..., object]) -> None:
    add("paths", metavar="PATH", nargs="*", help="or a shipped pack, or URL@REVISION; default: all shipped packs")
    add("--json", action="store_true", help="print pack, id, path and unsupported for each, broken ones too")


def run(arguments: Namespace) -> None:
    """list scenarios"""
    from pytest_termbench.formats.discovery import find_tasks

    broken: dict[Path, str] = {}
    with warnings.catch_warnings(action="ignore" if arguments.json else None, category=InputWarning):
        tasks = find_tasks([_folder(each) for each in arguments.paths], broken)
    if not tasks and not broken:
        raise InputError("found no scenario; give a *.scenario.yaml, a pack's folder or Terminal-Bench task folders")
    if arguments.json:
        rows = [*map(_row, tasks), *(_broken_row(*each) for each in broken.items())]
        print_json(sorted(rows, key=lambda row: row["path"]))
        return
    packs: dict[str, list[Task[Any]]] = {}
    for task in tasks:
        packs.setdefault(task.scenario.pack, []).append(task)
    for pack, members in packs.items():
        table = [[each.id, each.category, each.mode, each.title] for each in (task.scenario for task in members)]
        print_lines(wrapped(f"{pack}: {count(len(table), 'scenario')}", "bold"))
        print_lines(map(Line, aligned(table, left=4, width=160)))
        print_lines(_images(members))
        for row in map(_row, members):
            if row["unsupported"]:
                print_lines(wrapped(f"{row['id']} cannot be run: {'; '.join(row['unsupported'])}", "warn", rest="  "))
    if broken:
        raise InputError("\n".join([f"{len(broken)} could not be read:", *dict.fromkeys(broken.values())]))


def _images(tasks: "list[Task[Any]]") -> Iterator[Line]:
    """Name the images that the engine must have or pull, and the tasks that need each."""
    users: dict[str, list[str]] = {}
    for task in tasks:
        for image in task.base_images() if hasattr(task, "base_images") else ():
            users.setdefault(image, []).append(task.scenario.id)
    if users:
        yield Line("Base images", "bold")
    for image, ids in sorted(users.items(), key=lambda each: -len(each[1])):
        who = count(len(ids), "task") if len(ids) > _MOST_NAMED else listing(ids, _MOST_NAMED)
        yield from wrapped(f"{listing([image])}: {who}", first="  ", rest="    ")


def _folder(source: str) -> Path:
    if os.path.lexists(source):
        return Path(source)
    if "@" not in source:
        return {pack.name: pack for pack in shipped("scenarios").iterdir()}.get(source, Path(source))
    from pytest_termbench.formats.terminal_bench.datasets import fetch_dataset

    return fetch_dataset(source, None, lambda line: print(line, file=sys.stderr))


def _row(task: "Task[Any]") -> dict[str, Any]:
    from pytest_termbench.formats.layouts import TASK_1_FILE, TASK_FILE

    file = task.source[0]
    return {
        "pack": task.scenario.pack,
        "id": task.scenario.id,
        "path": str(file.parent if file.name in (TASK_FILE, TASK_1_FILE) else file),
        "unsupported": list(getattr(task, "unsupported", ())),
    }


def _broken_row(path: Path, error: str) -> dict[str, Any]:
    name = path.name if path.is_dir() else path.name.partition(".")[0]
    return {"pack": path.parent.name, "id": name, "path": str(path), "unsupported": [error]}
