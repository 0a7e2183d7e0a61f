"""Tasks as pytest nodes, and the markers that select them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_termbench.formats.protocol import Task
from pytest_termbench.plugin import state
from pytest_termbench.plugin.worker import JOBS, PLANNED, RESOURCES, fail_unless_passed
from pytest_termbench.reporting.matching import leave_out_option, matches_any
from pytest_termbench.running.plan import PlannedAttempt, attempts_at
from pytest_termbench.support.text import printable
from pytest_termbench.values.errors import TermbenchError
from pytest_termbench.values.evidence import Evidence
from pytest_termbench.values.scenario import ScenarioInfo
from pytest_termbench.values.settings import Settings

if TYPE_CHECKING:
    from pytest_termbench.running.attempt import AttemptRun

TASK = pytest.StashKey[Task[Any]]()
"""On each item that is a scenario, also where there is nobody to run it."""
BROKEN_TASKS = pytest.StashKey[dict[str, Path]]()
"""The folders of the tasks that could not be loaded, by node."""
BROKEN_TASK = "termbench_broken_task"
"""The attribute of a collection report that holds such a task's id, and so takes it to xdist's controller."""

# These would act on the test, so a category or tag of such a name gets a trailing underscore.
_ACTIVE_MARKERS = frozenset(
    {"anyio", "asyncio", "filterwarnings", "flaky", "forked", "order", "parametrize", "repeat", "skip", "skipif"}
    | {"termbench", "timeout", "usefixtures", "xfail", "xdist_group"}
)
_REGISTERED = pytest.StashKey[dict[str, pytest.MarkDecorator]]()


def scenario(bench_attempt: AttemptRun, bench_evidence: Evidence) -> None:
    """Grade what the fixtures have gathered. This is the body of every collected scenario's test."""
    if reason := bench_attempt.reason_to_skip:
        pytest.skip(reason)
    fail_unless_passed(bench_attempt)


def scenario_with_jobs(request: pytest.FixtureRequest, bench_attempt: AttemptRun | None, bench_job: None) -> None:
    """Report what a job has made of the attempt, or else grade it."""
    if bench_attempt is None:
        request.config.stash[JOBS].conclude(request.node)
    else:
        scenario(bench_attempt, request.getfixturevalue("bench_evidence"))


class ScenarioItem(pytest.Function):
    @property
    def ihook(self) -> Any:
        """Give the hooks of the folder around the pack. pytest knows no conftest for a folder that it never entered."""
        return next(node for node in self.iter_parents() if isinstance(node, pytest.Directory | pytest.Session)).ihook

    def reportinfo(self) -> tuple[Path, int, str]:
        file, line = self.stash[TASK].source
        return file, max(line - 1, 0), self.name


class Source(pytest.File):
    """A scenario file, or a folder that is opaque to pytest. Not a `Directory`, whose conftest pytest would import."""

    def collect(self) -> Iterator[pytest.Item | pytest.Collector]:
        finder = state.finder(self.config)
        try:
            tasks = finder.tasks(self.path)
            yield from _items(self, tasks or ())
        except TermbenchError as error:
            owner = finder.owner(self.path)
            if owner is None or (owner.kind, owner.folder) != ("task", self.path):
                raise self.CollectError(printable(str(error))) from None
            self.config.stash.setdefault(BROKEN_TASKS, {})[self.nodeid] = self.path
            if _is_wanted(self.path.name, self.config.stash[RESOURCES].settings):
                advice = f"To run without this task, add {leave_out_option([self.path.name])}"
                raise self.CollectError(printable(f"{error}\n{advice}")) from None
            return
        if tasks is None:
            for path in finder.children(self.path):
                asked_for = self.session.isinitpath(path, with_parents=True)
                if asked_for or not self.ihook.pytest_ignore_collect(collection_path=path, config=self.config):
                    yield Source.from_parent(self, path=path)


class ShippedPack(pytest.Collector):
    """A pack inside the installed package, which lies outside any path that pytest looks in."""

    def collect(self) -> Iterator[pytest.Item]:
        return _items(self, state.finder(self.config).walk(self.path))


def adopt(item: pytest.Item, task: Task[Any], planned: PlannedAttempt | None) -> None:
    """Make an item a scenario: give it the markers that select it, and those that keep other plugins off it."""
    item.stash[TASK] = task
    if item.get_closest_marker("termbench") is None:
        item.add_marker(_termbench_marker(task.scenario.pack, task.scenario.category, task.scenario.mode))
    for name in marker_names(task.scenario):
        item.add_marker(_marker(item.config, name))
    if planned is None:
        item.add_marker(pytest.mark.skip(reason=state.HOW_TO_RUN))
    else:
        item.stash[PLANNED] = planned

    plugins = item.config.pluginmanager
    if plugins.has_plugin("timeout"):
        item.add_marker(pytest.mark.timeout(0))  # An attempt has its own limits.
    if plugins.has_plugin("rerunfailures"):
        item.add_marker(pytest.mark.flaky(reruns=0, condition=False), append=False)  # No best of three.


def marker_names(scenario: ScenarioInfo) -> tuple[str, ...]:
    """List a scenario's markers: each name as written, where `-m` could spell it, and with underscores."""
    return _marker_names(scenario.pack, scenario.category, scenario.mode, *scenario.tags)


@cache
def _marker_names(*words: str) -> tuple[str, ...]:
    as_written = [word for word in words if re.fullmatch(r"[^\W_][\w.-]*", word)]
    names = dict.fromkeys([*map(state.marker_name, words), *as_written])
    return tuple(f"{name}_" if name in _ACTIVE_MARKERS else name for name in names if name)


def _is_wanted(name: str, settings: Settings) -> bool:
    return (not settings.selection.scenario or matches_any(settings.selection.scenario, name)) and not matches_any(
        settings.leave_out, name
    )


def _items(parent: pytest.Collector, tasks: Iterable[Task[Any]]) -> Iterator[pytest.Item]:
    run_config = parent.config.stash[RESOURCES].run_config
    body = scenario_with_jobs if run_config.jobs > 1 else scenario
    for task in tasks:
        attempts = attempts_at(task, run_config.settings, audit=run_config.audit)
        for label, planned in attempts if attempts or run_config.audit else [("", None)]:
            name = f"{task.scenario.id}[{printable(label)}]" if label else task.scenario.id
            item = ScenarioItem.from_parent(parent, name=name, callobj=body)
            adopt(item, task, planned)
            yield item


@cache
def _termbench_marker(pack: str, category: str, mode: str) -> pytest.MarkDecorator:
    return pytest.mark.termbench(pack=pack, category=category, mode=mode)


def _marker(config: pytest.Config, name: str) -> pytest.MarkDecorator:
    registered = config.stash.setdefault(_REGISTERED, {})
    if name not in registered:
        config.addinivalue_line("markers", f"{name}: a pack, category, mode or tag of benchmark scenarios")
        registered[name] = getattr(pytest.mark, name)
    return registered[name]
