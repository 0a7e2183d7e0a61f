"""Waking the plugin: working out this process's role, and registering the hooks that go with it."""

import os
import signal
from typing import Any

import pytest

from pytest_termbench.plugin import state
from pytest_termbench.plugin.bench import BENCH, Bench
from pytest_termbench.plugin.link import Link
from pytest_termbench.plugin.runner import Runner
from pytest_termbench.plugin.selection import Selector
from pytest_termbench.plugin.wishes import Wishes, read_wishes
from pytest_termbench.values.errors import TermbenchError


def wake(config: pytest.Config) -> Bench:
    """This process's bench, started if nothing has needed it yet."""
    if BENCH not in config.stash:
        config.stash[BENCH] = _start(config)
    return config.stash[BENCH]


def _start(config: pytest.Config) -> Bench:
    try:
        handover = getattr(config, "workerinput", {}).get("termbench")
        bench = _start_worker(config, handover) if handover else _start_controller(config)
        _apply_selection(config, bench)
    except TermbenchError as error:
        raise pytest.UsageError(str(error)) from None
    config.pluginmanager.register(Selector(config, bench), "termbench-selector")
    config.pluginmanager.register(Runner(config, bench), state.RUNNER)
    return bench


def _start_controller(config: pytest.Config) -> Bench:
    from pytest_termbench.plugin.controller import Controller

    wishes = read_wishes(config)
    controller = Controller(config, wishes)
    config.pluginmanager.register(controller, "termbench-controller")
    return Bench(wishes, controller.switchboard.local_link(), leads=True)


def _start_worker(config: pytest.Config, handover: dict[str, Any]) -> Bench:
    for name, value in handover["environment"].items():
        os.environ.setdefault(name, value)
    channel = handover["channel"]
    link = Link(channel.send)

    def receive(answer: tuple[int, str | None] | None) -> None:
        if answer is not None:
            link.receive(*answer)
            return
        link.hang_up()
        # With the controller gone nobody will read this attempt, so end it and its workspace now.
        runner = config.pluginmanager.get_plugin(state.RUNNER)
        if isinstance(runner, Runner) and runner.busy:
            os.kill(os.getpid(), signal.SIGINT)

    channel.setcallback(receive, endmarker=None)
    return Bench(Wishes.model_validate_json(handover["wishes"]), link, leads=handover["leads"])


def _apply_selection(config: pytest.Config, bench: Bench) -> None:
    """Point pytest at datasets, and at whatever a stored run selected."""
    selection = bench.settings.selection
    paths = list(config.args) if config.args_source == pytest.Config.ArgsSource.ARGS else []
    if bench.wishes.only is not None:
        config.option.markexpr, config.option.keyword = selection.markers, selection.keywords
        paths = paths or list(selection.paths)
    for source in selection.dataset:
        from pytest_termbench.formats.terminal_bench.datasets import fetch_dataset

        paths.append(str(fetch_dataset(source, selection.registry, bench.link.say)))
    if paths:
        config.args = paths
    for pack in state.shipped_packs_named(config):
        config.addinivalue_line("markers", f"{state.marker_name(pack.name)}: a pack that comes with pytest-termbench")
