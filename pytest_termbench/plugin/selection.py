"""Which of our items run and in what order; and, once that is known, the start of the run."""

from collections.abc import Callable, Iterable
from pathlib import Path

import pytest

from pytest_termbench.formats.layouts import is_scenario
from pytest_termbench.plugin import options, state
from pytest_termbench.plugin.arguments import TAKEN_SHORT_FLAGS
from pytest_termbench.plugin.collection import BROKEN_TASK, BROKEN_TASKS, TASK, ScenarioItem, ShippedPack, marker_names
from pytest_termbench.plugin.signals import interrupt_on_signals
from pytest_termbench.plugin.worker import PLANNED
from pytest_termbench.reporting.matching import leave_out_option, matches, matches_any
from pytest_termbench.running import plan as planning
from pytest_termbench.running.coordinator import RunPlan
from pytest_termbench.running.plan import PlannedAttempt
from pytest_termbench.running.resources import Resources
from pytest_termbench.running.resume import replayed_plan
from pytest_termbench.support.lookup import suggestion
from pytest_termbench.support.text import one_line, printable
from pytest_termbench.values.errors import InputError, TermbenchError
from pytest_termbench.values.scenario import PackInfo, ScenarioInfo
from pytest_termbench.values.trial import shard_of


class Selector:
    def __init__(self, config: pytest.Config, resources: Resources) -> None:
        self._config = config
        self._resources = resources
        self._settings, self._run_config = resources.settings, resources.run_config
        self._patterns = resources.settings.selection.scenario
        self._found: set[tuple[str, str]] = set()
        """The pack and id of every scenario that was collected, selected or not."""
        self._faults: set[str] = set()
        """Those of the selected scenarios."""
        self._packs: dict[str, PackInfo] = {}
        self._uncollected: set[str] = set()
        self._mended: set[str] = set()
        self._left_out: set[tuple[str, str]] = set()
        self._obstacles: dict[str, list[str]] = {}
        """By a selected scenario's id, what may keep it from running."""
        self._unaudited = 0
        self._collection_ended = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._uncollected.add(report.nodeid)
            if folder := self._broken_tasks.get(report.nodeid):
                setattr(report, BROKEN_TASK, printable(folder.name))
        elif report.passed and self._may_join(report.nodeid):
            self._mended.add(report.nodeid)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if isinstance(item, pytest.Function) and "bench_agent" in item.fixturenames:
            from pytest_termbench.plugin.python_tests import adopt_python_test  # Most runs have none.

            adopt_python_test(item, self._settings)

    @pytest.hookimpl(tryfirst=True, specname="pytest_collection_modifyitems")
    def pytest_complete_collection(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        """Add the shipped packs that were asked for, and let Python tests join their packs, before any selection."""
        scenarios = _scenarios(items)
        shipped = state.shipped_packs_named(self._config)
        ids = [*(one.id for one in scenarios), *(folder.name for folder in self._broken_tasks.values())]
        if not shipped and not all(any(matches(pattern, name) for name in ids) for pattern in self._patterns):
            shipped = [] if self._settings.selection.paths else state.shipped_packs()
        collected = {state.marker_name(one.pack) for one in _scenarios(filter(_is_from_a_file, items))}
        for pack in shipped:
            if state.marker_name(pack.name) not in collected:
                items += session.genitems(ShippedPack.from_parent(session, name=pack.name, path=pack, nodeid=pack.name))
        ours = [item for item in items if TASK in item.stash]
        self._found = {(one.pack, one.id) for one in _scenarios(ours)}
        try:
            self._packs = planning.packs_of({id(item.stash[TASK]): item.stash[TASK] for item in ours}.values())
        except InputError as error:
            raise pytest.UsageError(printable(str(error))) from None
        for item in ours:
            if not _is_from_a_file(item):
                from pytest_termbench.plugin.python_tests import join_pack

                join_pack(item, self._packs)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        self._leave_out(items)
        self._keep(items, lambda item: self._is_named(item) if TASK in item.stash else not self._patterns)
        if fault := self._settings.conditions.fault:
            self._faults = {name for scenario in _scenarios(items) for name in scenario.faults}
            self._keep(items, lambda item: PLANNED not in item.stash or _meets(item.stash[PLANNED], fault))
        if self._run_config.audit:
            before = len(_scenarios(items))
            self._keep(items, lambda item: TASK not in item.stash or _is_from_a_file(item))
            self._unaudited = before - len(_scenarios(items))
        parallel = hasattr(self._config, "workerinput") or self._run_config.jobs > 1
        places = [index for index, item in enumerate(items) if PLANNED in item.stash]
        ours = [items[place] for place in places]
        ours.sort(key=lambda item: planning.running_order(item.stash[PLANNED], parallel=parallel))
        for place, item in zip(places, ours, strict=True):
            items[place] = item
        self._collection_ended = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Plan last of all, so that the plan is what `--lf` and other plugins have left."""
        if not self._collection_ended:
            return  # pytest calls this after Ctrl-C too, and a plan made of what it had so far would seem whole.
        items = session.items
        planned = [each for each in _attempts(items) if each.trial.round <= self._settings.attempts]
        self._keep_due(items, planned)
        if state.only_looks(self._config):
            self._note_obstacles(items)
        elif planned and self._uncollected and self._uncollected <= self._broken_tasks.keys():
            self._config.option.continue_on_collection_errors = True  # A dataset's tasks owe nothing to each other.
        broken = session.testsfailed and not self._config.option.continue_on_collection_errors
        if broken and not state.only_looks(self._config):
            self._keep(items, lambda item: PLANNED not in item.stash)  # Or xdist would run them.
        if broken:
            return
        try:
            self._refuse_unmatched_patterns()
            self._refuse_unknown_fault()
            if not state.only_looks(self._config):
                self._refuse_nobody_to_run(items)
                self._begin(planned, items)
        except TermbenchError as error:
            raise pytest.UsageError(printable(self._resources.secrets.hide(str(error)))) from None

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        broken = [folder.name for node, folder in self._broken_tasks.items() if node in self._uncollected]
        if state.only_looks(self._config) and (self._obstacles or broken):
            terminalreporter.write_sep("=", "termbench", bold=True)
            for name, reasons in self._obstacles.items():
                terminalreporter.write_line(printable(f"{name}: {one_line('; '.join(reasons), 1000)}"), yellow=True)
            for name in broken:
                terminalreporter.write_line(printable(f"{name}: cannot be loaded; see its error above"), yellow=True)
            option = leave_out_option(sorted({*self._obstacles, *broken}))
            terminalreporter.write_line(printable(f"To run without these, add {option}"))

    @property
    def _broken_tasks(self) -> dict[str, Path]:
        return self._config.stash.get(BROKEN_TASKS, {})

    def _leave_out(self, items: list[pytest.Item]) -> None:
        if patterns := self._settings.leave_out:
            named = {(one.pack, one.id) for one in _scenarios(items)}
            named |= {(folder.parent.name, folder.name) for folder in self._broken_tasks.values()}
            selected = (each for each in named if not self._patterns or matches_any(self._patterns, each[1]))
            self._left_out = {each for each in selected if matches_any(patterns, each[1])}
            self._keep(
                items, lambda item: TASK not in item.stash or not matches_any(patterns, item.stash[TASK].scenario.id)
            )

    def _note_obstacles(self, items: list[pytest.Item]) -> None:
        for task in {id(item.stash[TASK]): item.stash[TASK] for item in items if TASK in item.stash}.values():
            needs = task.needs(self._settings) if hasattr(task, "needs") else []
            if reasons := [*(f"not supported: {each}" for each in getattr(task, "unsupported", ())), *needs]:
                self._obstacles[task.scenario.id] = reasons

    def _begin(self, planned: list[PlannedAttempt], items: list[pytest.Item]) -> None:
        resources, stored, due = self._resources, self._run_config.stored, _attempts(items)
        if due:
            interrupt_on_signals(self._config)
        planning.build_agents(resources, due)
        if not resources.runs_preflight:
            return
        run_plan = RunPlan(unaudited=self._unaudited)
        if self._run_config.audit:
            if due:
                resources.backend.check()
        else:
            plan = planning.make_plan(planned, self._packs, self._uncollected, self._left_out)
            if stored and not self._run_config.resume:
                plan = replayed_plan(stored, self._settings, plan, self._found)
            if plan.keys or self._run_config.resume:
                run_plan = RunPlan(
                    manifest=planning.preflight(resources, plan, due),
                    keys={item.nodeid: item.stash[PLANNED].trial.key for item in items if PLANNED in item.stash},
                    mended=frozenset(self._mended),
                )
        if problem := resources.coordinator.begin(run_plan):
            raise InputError(problem)

    def _is_named(self, item: pytest.Item) -> bool:
        """Return True unless `--scenario`, or the stored run that is taken up, leaves this item out."""
        scenario, stored = item.stash[TASK].scenario, self._run_config.stored
        if self._patterns and not any(matches(pattern, scenario.id) for pattern in self._patterns):
            return False
        if stored is None or any(node.nodeid in self._mended for node in item.listchain()):
            return True
        left_out = PLANNED in item.stash and item.stash[PLANNED].trial.key in stored.left_out
        return (scenario.pack, scenario.id) in stored.scenarios and not left_out

    def _may_join(self, nodeid: str) -> bool:
        """Return True if a resumed run could not collect this node, and nothing now hides a part of what it holds."""
        stored = self._run_config.stored
        if stored is None or not self._run_config.resume or stored.narrowed or nodeid not in stored.uncollected:
            return False
        return not any(
            self._config.getoption(name, None) for name in ("deselect", "lf", "stepwise", "ignore", "ignore_glob")
        )

    def _keep_due(self, items: list[pytest.Item], planned: list[PlannedAttempt]) -> None:
        """Drop other shards' attempts and those that are done, and put last the rounds that may not be needed."""
        stored, shard, rounds = self._run_config.stored, self._settings.shard, self._settings.attempts
        begun = {each.trial.key[:3] for each in planned}

        def is_due(item: pytest.Item) -> bool:
            key = item.stash[PLANNED].trial.key
            in_shard = shard is None or shard_of(key, shard.count) == shard.index
            return in_shard and key[:3] in begun and not (stored and key in stored.done)

        self._keep(items, lambda item: PLANNED not in item.stash or is_due(item))
        items.sort(key=lambda item: max(item.stash[PLANNED].trial.round, rounds) if PLANNED in item.stash else rounds)

    def _keep(self, items: list[pytest.Item], wanted: Callable[[pytest.Item], bool]) -> None:
        keep = [wanted(item) for item in items]
        if not all(keep):
            self._config.hook.pytest_deselected(
                items=[item for item, kept in zip(items, keep, strict=True) if not kept]
            )
            items[:] = [item for item, kept in zip(items, keep, strict=True) if kept]

    def _refuse_unmatched_patterns(self) -> None:
        known = {name for _, name in self._found} | {folder.name for folder in self._broken_tasks.values()}
        for pattern in self._patterns:
            if not any(matches(pattern, name) for name in known):
                hint = suggestion(pattern.upper(), known) if known else "none was collected"
                hint = hint if len(hint) < 200 else "`termbench list` shows them"
                raise InputError(f"no scenario matches {pattern!r}; {hint}")

    def _refuse_unknown_fault(self) -> None:
        if (fault := self._settings.conditions.fault) and fault not in self._faults:
            hint = suggestion(fault, self._faults) if self._faults else "none has `faults`"
            raise InputError(f"no selected scenario has the fault {fault!r}; {hint}")

    def _refuse_nobody_to_run(self, items: list[pytest.Item]) -> None:
        if self._settings.variants or self._run_config.audit or not self._scenarios_selected_explicitly(items):
            return
        message = (
            "scenarios were selected, but there is no model or agent to run them.\n"
            "Add --model NAME (and --base-url URL), --agent NAME, or --verify-canonical for the reference solutions."
        )
        for flag in self._config.stash.get(TAKEN_SHORT_FLAGS, []):
            message += f"\nAnother plugin or a conftest owns {flag} here; use --bench-{flag[2:]}."
        raise InputError(message)

    def _scenarios_selected_explicitly(self, items: list[pytest.Item]) -> bool:
        """Return True if an option, a marker or a path named scenarios, and False if pytest only came across them."""
        if options.typed(self._config).keys() - {"workspace", "image", "seed", "jobs"}:
            return True
        scenarios, selection = _scenarios(items), self._settings.selection
        named = state.markers_asked_for(self._config)
        if any(named.intersection(["termbench", *marker_names(scenario)]) for scenario in scenarios):
            return True
        if not any(map(_is_from_a_file, items)):
            return False
        finder = state.finder(self._config)
        paths = [Path(path.partition("::")[0]) for path in selection.paths]
        if any(is_scenario(path) or finder.is_opaque(path) for path in paths):
            return True
        return all(TASK in item.stash for item in items) and bool(paths or selection.keywords)


def _meets(planned: PlannedAttempt, fault: str) -> bool:
    return fault in planned.trial.scenario.faults and planned.trial.fault == fault


def _is_from_a_file(item: pytest.Item) -> bool:
    return isinstance(item, ScenarioItem)


def _scenarios(items: Iterable[pytest.Item]) -> list[ScenarioInfo]:
    return [item.stash[TASK].scenario for item in items if TASK in item.stash]


def _attempts(items: Iterable[pytest.Item]) -> list[PlannedAttempt]:
    return [item.stash[PLANNED] for item in items if PLANNED in item.stash]
