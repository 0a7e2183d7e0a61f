"""Making an item ours: its job, the markers that select it, and those that keep other plugins off it."""

import re
from functools import cache

import pytest

from pytest_termbench.plugin import state
from pytest_termbench.plugin.job import JOB, Job
from pytest_termbench.values.scenario import ScenarioInfo

# These would act on the test, so a category or tag of such a name gets a trailing underscore.
_ACTIVE_MARKERS = frozenset(
    {"anyio", "asyncio", "filterwarnings", "flaky", "forked", "order", "parametrize", "repeat", "skip", "skipif"}
    | {"termbench", "timeout", "usefixtures", "xfail", "xdist_group"}
)
_REGISTERED = pytest.StashKey[dict[str, pytest.MarkDecorator]]()


def adopt(item: pytest.Item, job: Job) -> None:
    item.stash[JOB] = job
    scenario = job.task.scenario
    if item.get_closest_marker("termbench") is None:
        item.add_marker(_termbench_marker(scenario.pack, scenario.category, scenario.mode))
    for name in marker_names(scenario):
        item.add_marker(_marker(item.config, name))
    if not job.runnable:
        item.add_marker(pytest.mark.skip(reason=state.HOW_TO_RUN))

    plugins = item.config.pluginmanager
    if plugins.has_plugin("timeout"):
        item.add_marker(pytest.mark.timeout(0))  # An attempt has its own limits.
    if plugins.has_plugin("rerunfailures"):
        item.add_marker(pytest.mark.flaky(reruns=0, condition=False), append=False)  # No best of three.


def marker_names(scenario: ScenarioInfo) -> list[str]:
    """Each name as written, where `-m` could spell it, and with underscores."""
    words = [scenario.pack, scenario.category, scenario.mode, *scenario.tags]
    as_written = [word for word in words if re.fullmatch(r"[^\W_][\w.-]*", word)]
    names = dict.fromkeys([*map(state.marker_name, words), *as_written])
    return [f"{name}_" if name in _ACTIVE_MARKERS else name for name in names if name]


@cache
def _termbench_marker(pack: str, category: str, mode: str) -> pytest.MarkDecorator:
    return pytest.mark.termbench(pack=pack, category=category, mode=mode)


def _marker(config: pytest.Config, name: str) -> pytest.MarkDecorator:
    registered = config.stash.setdefault(_REGISTERED, {})
    if name not in registered:
        config.addinivalue_line("markers", f"{name}: a pack, category, mode or tag of benchmark scenarios")
        registered[name] = getattr(pytest.mark, name)
    return registered[name]
