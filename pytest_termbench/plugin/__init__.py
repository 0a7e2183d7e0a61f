"""All that knows pytest. This module is the entry point, and stays light: it is loaded into every pytest run."""

from __future__ import annotations

from collections.abc import Generator
from pathlib import Path

import pytest

from pytest_termbench.formats.layouts import is_scenario
from pytest_termbench.plugin import arguments, import_guard, options, state
from pytest_termbench.plugin.fixtures import (
    agent,
    bench_agent,
    bench_attempt,
    bench_evidence,
    bench_job,
    bench_workspace,
    workspace,
)

__all__ = ["agent", "bench_agent", "bench_attempt", "bench_evidence", "bench_job", "bench_workspace", "workspace"]


def pytest_addoption(parser: pytest.Parser) -> None:
    options.register(parser)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None]:
    import_guard.trim_search_path(early_config)
    arguments.join_values(early_config, parser, args)
    import_guard.skip_initial_conftests(early_config)
    yield
    arguments.claim_short_flags(early_config, parser, args)


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    return arguments.restart_if_misled(config)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "termbench(pack, category, mode, packages, user, services): a benchmark scenario; on a Python test it sets "
        "these, and each pack, category, mode and tag is a marker too",
    )
    if options.asks_for_a_run(config) or state.shipped_packs_named(config):
        from pytest_termbench.plugin.startup import start

        start(config)


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    import_guard.check_arguments(session.config)


# Wrappers, so that no other plugin's collector is used there. Making one imports nothing.
@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collect_directory(
    path: Path, parent: pytest.Collector
) -> Generator[None, pytest.Collector | None, pytest.Collector | None]:
    theirs = yield
    return _source(path, parent) if import_guard.owner_of(parent.config, path) else theirs


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collect_file(
    file_path: Path, parent: pytest.Collector
) -> Generator[None, list[pytest.Collector], list[pytest.Collector]]:
    config = parent.config
    theirs = yield
    if theirs and import_guard.owner_of(config, file_path):
        theirs = []
    if is_scenario(file_path) or (
        config.pluginmanager.has_plugin(state.RUNNER) and state.finder(config).is_foreign(file_path)
    ):
        return [*theirs, _source(file_path, parent)]
    return theirs


@pytest.hookimpl(trylast=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "bench_agent" in metafunc.fixturenames:
        from pytest_termbench.plugin.python_tests import parametrize
        from pytest_termbench.plugin.startup import start

        parametrize(metafunc, start(metafunc.config).settings)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_sessionfinish(session: pytest.Session) -> Generator[None]:
    """Keep a gate from showing green where every test was skipped for want of a model."""
    terminal = session.config.pluginmanager.get_plugin("terminalreporter")
    only_skipped = terminal and session.exitstatus == 0 and not terminal.stats.get("passed") and _skipped(terminal)
    if only_skipped and options.has_a_gate(session.config) and not hasattr(session.config, "workerinput"):
        session.exitstatus = state.UNDECIDED
    return (yield)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    if skipped := _skipped(terminalreporter):
        terminalreporter.write_line(f"termbench: skipped {skipped}, as a scenario {state.HOW_TO_RUN}", yellow=True)
        if options.has_a_gate(config):
            terminalreporter.write_line("termbench: the gate was not applied, as no scenario was run", yellow=True)


def _skipped(terminal: pytest.TerminalReporter) -> int:
    return sum(state.HOW_TO_RUN in str(report.longrepr) for report in terminal.stats.get("skipped", ()))


def _source(path: Path, parent: pytest.Collector) -> pytest.Collector:
    from pytest_termbench.plugin.collection import Source
    from pytest_termbench.plugin.startup import start

    start(parent.config)
    return Source.from_parent(parent, path=path)
