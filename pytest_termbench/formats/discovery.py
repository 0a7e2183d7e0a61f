"""Which paths hold tasks, and which folders Python must never be imported from.

Every pytest run asks this of every folder, so it imports a format only when one is needed.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from importlib.metadata import distributions, entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_termbench.formats import layouts
from pytest_termbench.formats.layouts import PACK_FILE, SCENARIO_ENDINGS, Layout, is_scenario
from pytest_termbench.support.places import datasets_folder, shipped

if TYPE_CHECKING:
    from pytest_termbench.formats.protocol import Format, Task

_GROUP = "termbench.formats"
_DEFINING_FILES = (PACK_FILE, layouts.TASK_FILE, layouts.TASK_1_FILE, layouts.BENCH_PACK_FILE)


class Finder:
    """Finds tasks for a run that was started in `start`, and keeps the formats that it has had to load.

    It is for the one thread that collects. The tasks that it returns may be used from any.
    """

    def __init__(self, start: Path) -> None:
        start = Path(os.path.realpath(start))
        checkout = next((folder for folder in (start, *start.parents) if os.path.lexists(folder / ".git")), None)
        # A stray file in one of these must not turn every project below it into a broken task.
        self._shared = {*(checkout.parents if checkout else ()), Path("/"), Path(os.path.expanduser("~"))}
        self._shared = (self._shared | {Path(tempfile.tempdir or "/tmp")}) - {start}
        self._datasets = Path(os.path.realpath(datasets_folder()))
        self._listings: dict[Path, frozenset[str]] = {}
        self._scenarios: set[Path] = set()
        self._real: dict[Path, Path] = {}
        self._owners: dict[Path, Layout | None] = {}
        self._named_fixtures: dict[Path, frozenset[Path]] = {}
        self._pack_fixtures: dict[Path, frozenset[Path]] = {}
        self._formats: dict[str, Format] = {}
        self._loaded: dict[tuple[str, Path], Sequence[Task[Any]] | None] = {}
        self._sources: dict[tuple[str, str], Path] = {}

    def owner(self, path: Path) -> Layout | None:
        """Return the task, pack, fetched dataset or fixture folder that `path` is or lies in, by name or by links."""
        if path not in self._owners:
            self._owners[path] = None  # Until it is known, as links can lead back here.
            self._owners[path] = self._find_owner(path)
        return self._owners[path]

    def is_opaque(self, path: Path) -> bool:
        """Return True if no Python may be imported from `path`."""
        return self.owner(path) is not None

    def is_foreign(self, path: Path) -> bool:
        """Return True if another distribution's format claims `path`."""
        return self._foreign_format(path) is not None

    def tasks(self, path: Path) -> Sequence[Task[Any]] | None:
        """Return the tasks that `path` itself defines, or None where it is only a folder to look in."""
        from pytest_termbench.values.errors import InputError

        owner = self.owner(path)
        if owner and owner.problem and owner.folder == path:
            raise InputError(owner.problem)
        target = owner.format if owner and owner.folder == path else None
        target = layouts.SCENARIOS if self._is_scenario(path) else target or self._foreign_format(path)
        tasks = self._load(target, path) if target else None
        for task in tasks or ():
            file, line = task.source
            first = self._sources.setdefault((task.scenario.pack, task.scenario.id.casefold()), file)
            if first != file:
                raise InputError.at(file, line, "id", f"{task.scenario.id!r} is already the id of {first}")
        return tasks

    def children(self, folder: Path) -> Iterator[Path]:
        """Yield the paths in `folder` that may hold tasks."""
        for path in (folder / name for name in sorted(self._listing(folder)) if not name.startswith(".")):
            if self._is_scenario(path):
                yield path
            elif not os.path.isdir(path):
                if self.is_foreign(path):
                    yield path
            elif os.path.islink(path):
                # A link is followed only to a task, in which the search ends, so it cannot go round in a circle.
                if (owner := self.owner(path)) and (owner.kind, owner.folder) == ("task", path):
                    yield path
            elif not self._is_fixture(path):
                yield path

    def walk(self, path: Path, broken: dict[Path, str] | None = None) -> Iterator[Task[Any]]:
        """Yield every task at or below `path`. What cannot be loaded raises, unless there is `broken` to note it in."""
        from pytest_termbench.values.errors import InputError

        try:
            tasks = self.tasks(path)
        except InputError as error:
            if broken is None:
                raise
            broken[path], tasks = str(error), ()
        if tasks is not None:
            yield from tasks
        else:
            for child in self.children(path):
                yield from self.walk(child, broken)

    def close(self) -> None:
        for format_ in self._formats.values():
            format_.close()

    def _is_scenario(self, path: Path) -> bool:
        if path not in self._scenarios and is_scenario(path):
            self._scenarios.add(path)
        return path in self._scenarios

    def _find_owner(self, path: Path) -> Layout | None:
        if path == (parent := path.parent):
            return None
        above = self.owner(parent)
        own = self._layout(path) if os.path.isdir(path) else None
        if above and own and (own.yields or not own.format) and _belongs_to(own, above):
            own = None
        if own or above:
            return own or above
        real = self._real_path(path)
        return self.owner(real) if real != path else None

    def _layout(self, folder: Path) -> Layout | None:
        if folder in self._shared and not any(os.path.isfile(folder / name) for name in _DEFINING_FILES):
            return None
        found = layouts.recognize(folder, self._listing)
        if found and found.format and not found.yields:
            return found
        # Before our own complaint: another format may well read a layout that we do not.
        if target := self._foreign_format(folder):
            return Layout("task", folder, target)
        if self._is_fixture(folder) and (not found or found.problem or found.yields):
            return Layout("fixtures", folder)
        if not found and self._real_path(folder).parent.parent == self._datasets:
            return Layout("dataset", folder)
        return found or self._linked_python(folder)

    def _linked_python(self, folder: Path) -> Layout | None:
        """Refuse a folder that could not be collected without importing a task's file."""
        for path in (folder / name for name in ("conftest.py", "__init__.py") if name in self._listing(folder)):
            if os.path.islink(path) and (owner := self.owner(Path(os.path.realpath(path)))):
                problem = f"{path}: is a link into {owner.folder}, whose Python is never imported; make it a copy"
                return Layout("pack", folder, problem=problem)
        return None

    def _real_path(self, path: Path) -> Path:
        if path not in self._real:
            plain = path != path.parent and not os.path.islink(path)
            self._real[path] = self._real_path(path.parent) / path.name if plain else Path(os.path.realpath(path))
        return self._real[path]

    def _listing(self, folder: Path) -> frozenset[str]:
        if folder not in self._listings:
            try:
                self._listings[folder] = frozenset(os.listdir(folder))
            except OSError:
                self._listings[folder] = frozenset()
        return self._listings[folder]

    # Formats

    @cached_property
    def _foreign_formats(self) -> list[str]:
        # Nearly always there is none, and that is far quicker to see without parsing every distribution's list.
        if not any(_GROUP in (each.read_text("entry_points.txt") or "") for each in distributions()):
            return []
        return [point.value for point in entry_points(group=_GROUP)]

    def _foreign_format(self, path: Path) -> str | None:
        """Return the first of other distributions' formats that finds tasks in `path`, or fails on it."""
        for target in self._foreign_formats:
            self._format(target)  # A failure to import it is no claim, and stops the run.
            try:
                if os.access(path, os.R_OK) and self._load(target, path) is not None:
                    return target
            except Exception:  # It is raised again when the path is collected.
                return target
        return None

    def _load(self, target: str, path: Path) -> Sequence[Task[Any]] | None:
        if (target, path) not in self._loaded:
            self._loaded[target, path] = self._format(target).load(path)
        return self._loaded[target, path]

    def _format(self, target: str) -> Format:
        from pytest_termbench.support.lookup import load

        if target not in self._formats:
            self._formats[target] = load("format", target, {})()
        return self._formats[target]

    # Fixture folders, which are known only by the packs and scenarios that name them

    def _is_fixture(self, folder: Path) -> bool:
        real = self._real_path(folder)
        if real in self._fixtures_named_from(folder.parent):
            return True
        homes = (home for home in (real, *real.parents) if home.name == "fixtures") if "fixtures" in real.parts else ()
        return any(real in self._fixtures_of_packs_near(home) for home in homes)

    def _fixtures_named_from(self, folder: Path) -> frozenset[Path]:
        """Return the fixture folders that packs and scenarios in and above `folder` name."""
        if folder in self._shared or folder == folder.parent:
            return frozenset()
        if folder not in self._named_fixtures:
            names = self._listing(folder)
            files = [folder / name for name in names if name == PACK_FILE or name.lower().endswith(SCENARIO_ENDINGS)]
            if PACK_FILE in names:
                files += [folder / name for name in names if is_scenario(folder / name)]
            self._named_fixtures[folder] = self._fixtures_named_from(folder.parent) | _fixture_folders(files)
        return self._named_fixtures[folder]

    def _fixtures_of_packs_near(self, home: Path) -> frozenset[Path]:
        """Return the folders in `home`, which is named `fixtures`, that belong to packs one or two levels from it."""
        if home not in self._pack_fixtures:
            near = [home.parent / name for name in self._listing(home.parent) if not name.startswith(".")]
            far = [child / name for child in near for name in self._listing(child) if "." not in name]
            files, guessed = [], set()
            for folder in (*near, *far):
                names = self._listing(folder)
                if PACK_FILE in names:
                    files.append(folder / PACK_FILE)
                    continue
                files += [folder / name for name in layouts.misnamed_pack_files(names)]
                # A pack that has lost its file cannot say where its fixtures are, but they usually have its name.
                if folder.name in self._listing(home) and folder.parent != home:
                    found = layouts.recognize(folder, self._listing)
                    guessed |= {home / folder.name} if found and found.kind == "pack" else set()
            self._pack_fixtures[home] = _fixture_folders(files) | guessed
        return self._pack_fixtures[home]


def find_tasks(paths: Sequence[Path], broken: dict[Path, str] | None = None) -> list[Task[Any]]:
    """Return every task at or below `paths`; with none, the shipped ones."""
    from pytest_termbench.values.errors import InputError

    if missing := next((path for path in paths if not path.exists()), None):
        raise InputError(f"{missing}: no such file or folder")
    finder = Finder(Path.cwd())
    return [
        task for path in paths or [shipped("scenarios")] for task in finder.walk(Path(os.path.abspath(path)), broken)
    ]


def _belongs_to(inner: Layout, outer: Layout) -> bool:
    """Return True if `inner` is only a part of `outer`, such as a task's step, a fixture or a pack's drafts."""
    if outer.kind == "task":
        return True
    return bool(inner.problem or inner.yields) and (outer.kind == "fixtures" or inner.kind == outer.kind)


def _fixture_folders(files: Iterable[Path]) -> frozenset[Path]:
    if not (files := set(files)):
        return frozenset()
    from pytest_termbench.formats.scenarios.pack import fixture_folders

    return frozenset(folder for file in files for folder in fixture_folders(file))
