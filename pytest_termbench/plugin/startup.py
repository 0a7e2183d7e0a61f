"""Starting the plugin: reading the options, working out this process's role, and registering the hooks for it."""

import os
import sys
from typing import Any

import pytest

from pytest_termbench.plugin import options, state
from pytest_termbench.plugin.arguments import TAKEN_SHORT_FLAGS, typed_values
from pytest_termbench.plugin.cleaning import Cleaner
from pytest_termbench.plugin.import_guard import check_classes
from pytest_termbench.plugin.selection import Selector
from pytest_termbench.plugin.worker import JOBS, RESOURCES, Worker
from pytest_termbench.running.config import RunConfig, make_config
from pytest_termbench.running.option_values import interpret
from pytest_termbench.running.resources import Resources
from pytest_termbench.values.errors import InputError, TermbenchError

_ONE_FOR_EACH_VARIANT = frozenset({"pilot-binary", "agent-command", "agent-setup", "system-prompt"})


def start(config: pytest.Config) -> Resources:
    """Return this process's resources, first starting the plugin if nothing has needed it yet."""
    if RESOURCES in config.stash:
        return config.stash[RESOURCES]
    try:
        handover = getattr(config, "workerinput", {}).get("termbench")
        resources = _join_controller(config, handover) if handover else _start_controller(config)
        if resources.run_config.jobs > 1:
            _start_jobs(config, resources)
        settings = resources.settings
        check_classes(config, [settings.workspace, *(variant.agent for variant in settings.variants)])
        _apply_selection(config, resources)
    except TermbenchError as error:
        raise pytest.UsageError(str(error)) from None
    config.stash[RESOURCES] = resources
    config.pluginmanager.register(Selector(config, resources), "termbench-selector")
    config.pluginmanager.register(Cleaner(config, resources.secrets), "termbench-cleaner")
    config.pluginmanager.register(Worker(config, resources), state.RUNNER)
    if JOBS in config.stash:
        config.pluginmanager.register(config.stash[JOBS], "termbench-jobs")
    return resources


def read_run_config(config: pytest.Config) -> RunConfig:
    """Read the command line and the configuration. Raise `InputError`, naming the option, if one is wrong."""
    typed = interpret(options.typed(config), config.invocation_params.dir)
    configured = interpret(options.configured(config), config.rootpath)
    typed |= _price_of_each_model(config, typed)
    _check_repeats(config, typed)
    if "model" in typed and "base_url" not in typed | configured:
        typed |= _borrowed_url(config)
    typed_paths = config.args if config.args_source == pytest.Config.ArgsSource.ARGS else []
    selection = {
        "paths": [os.path.abspath(config.invocation_params.dir / path) for path in typed_paths],
        "markers": config.option.markexpr,
        "keywords": config.option.keyword,
    }
    run_config = make_config(typed, configured, selection, config.rootpath)
    bare = [each.name for each in run_config.settings.variants if each.name in typed.get("model", ())]
    if bare and "variant" in typed and "agent" not in typed:
        _notice(f"the named variants have models of their own, so --model adds {', '.join(bare)} beside them")
    return run_config


def _start_controller(config: pytest.Config) -> Resources:
    from pytest_termbench.plugin.controller import Controller

    run_config = read_run_config(config)
    controller = Controller(config, run_config)
    config.pluginmanager.register(controller, "termbench-controller")
    return Resources(run_config, controller.coordinator)


def _join_controller(config: pytest.Config, handover: dict[str, Any]) -> Resources:
    from pytest_termbench.plugin.xdist import join

    return join(handover, on_disconnect=lambda: Worker.interrupt_attempt(config))


def _start_jobs(config: pytest.Config, resources: Resources) -> None:
    from pytest_termbench.plugin.jobs import JobHooks
    from pytest_termbench.plugin.xdist import RemoteCoordinator, RemoteJobQueue
    from pytest_termbench.running.open_files import check_room

    check_room(resources.run_config.jobs)
    if isinstance(resources.coordinator, RemoteCoordinator):
        config.stash[JOBS] = JobHooks(config, resources, RemoteJobQueue(resources.coordinator))
    else:
        controller: Any = config.pluginmanager.get_plugin("termbench-controller")
        config.stash[JOBS] = JobHooks(config, resources, controller.queue)


def _apply_selection(config: pytest.Config, resources: Resources) -> None:
    """Point pytest at datasets, and at whatever a stored run selected."""
    selection = resources.settings.selection
    paths = list(config.args) if config.args_source == pytest.Config.ArgsSource.ARGS else []
    if resources.run_config.stored is not None:
        config.option.markexpr, config.option.keyword = selection.markers, selection.keywords
        paths = paths or list(selection.paths)
    for source in selection.dataset:
        from pytest_termbench.formats.terminal_bench.datasets import fetch_dataset

        try:
            paths.append(str(fetch_dataset(source, selection.registry, resources.coordinator.say)))
        except TermbenchError as error:
            raise InputError(resources.secrets.hide(str(error))) from None
    if paths:
        config.args = paths
    for pack in state.shipped_packs_named(config):
        config.addinivalue_line("markers", f"{state.marker_name(pack.name)}: a pack that comes with pytest-termbench")


def _check_repeats(config: pytest.Config, typed: dict[str, Any]) -> None:
    """Keep an option that takes one value from losing another without a word."""
    for option in options.OPTIONS:
        flag = f"--bench-{option.name}"
        if option.kind != "one" or option.key not in typed or len(set(typed_values(config, flag))) < 2:
            continue
        if option.name == "price" and "prices" in typed:
            continue
        if option.name in _ONE_FOR_EACH_VARIANT:
            raise InputError(f"{flag} is given twice. To compare the two, give each to a variant in bench_variants")
        _notice(f"{flag} is given more than once, and the last is used")
    if len(typed.get("model", ())) < 2 and len(set(typed.get("base_url", ()))) > 1 and "resume" not in typed:
        _notice("--bench-base-url is given more than once for one model, and the last is used")


def _price_of_each_model(config: pytest.Config, typed: dict[str, Any]) -> dict[str, Any]:
    """Pair several prices with as many models. With the last for all, the costs of a comparison would be wrong."""
    prices, models = typed_values(config, "--bench-price"), typed.get("model", ())
    if len(set(prices)) < 2 or max(len(models), len(typed.get("variant", ()))) < 2:
        return {}
    if len(prices) != len(models):
        raise InputError(
            f"--bench-price is given {len(prices)} times; give it once, or once for each --model, "
            "or give each variant its `price` in bench_variants"
        )
    return {"prices": [interpret({"price": each}, config.rootpath)["price"] for each in prices]}


def _borrowed_url(config: pytest.Config) -> dict[str, Any]:
    """Use a `--base-url` that another plugin owns, if it is typed beside `--model` with no other URL in sight."""
    if "--base-url" not in config.stash.get(TAKEN_SHORT_FLAGS, []) or not (urls := typed_values(config, "--base-url")):
        return {}
    borrow = not os.environ.get("OPENAI_BASE_URL")
    outcome = "it is taken as the model's URL too" if borrow else "OPENAI_BASE_URL is the model's URL"
    _notice(f"another plugin owns --base-url; {outcome}. --bench-base-url is ours alone")
    return {"base_url": urls} if borrow else {}


def _notice(text: str) -> None:
    print(f"termbench: {text}.", file=sys.stderr)
