"""A user's Python test that takes `agent` is a scenario too: run for each variant and attempt, and recorded."""

import hashlib
import inspect
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import pydantic
import pytest

from pytest_termbench.agents.protocol import Agent
from pytest_termbench.formats.protocol import Example
from pytest_termbench.formats.python_inputs import InputHasher
from pytest_termbench.plugin.collection import TASK, adopt
from pytest_termbench.plugin.worker import PLANNED
from pytest_termbench.running.plan import PlannedAttempt, repeats
from pytest_termbench.running.resources import Resources
from pytest_termbench.support.validation import problems
from pytest_termbench.values.scenario import Mode, PackInfo, ScenarioInfo
from pytest_termbench.values.settings import Settings
from pytest_termbench.values.trial import Trial
from pytest_termbench.workspace.protocol import Backend, Workspace
from pytest_termbench.workspace.services import start_workspace
from pytest_termbench.workspace.spec import DebianRoot, NamedImage, WorkspaceSpec

_HASHER = pytest.StashKey[InputHasher]()


class Marker(pydantic.BaseModel, frozen=True, extra="forbid", defer_build=True):
    """The arguments of `@pytest.mark.termbench`."""

    pack: str = "python"
    category: str = "general"
    mode: Mode = "multiround"
    packages: tuple[str, ...] = ()
    user: Literal["agent", "root"] = "agent"
    services: bool = False

    @classmethod
    def on(cls, node: pytest.Item) -> "Marker":
        given = {
            key: value for mark in reversed([*node.iter_markers("termbench")]) for key, value in mark.kwargs.items()
        }
        try:
            return cls(**given)
        except pydantic.ValidationError as error:
            raise pytest.UsageError(f"{node.nodeid}: the termbench marker: {problems(error, given)[0]}") from None

    def spec(self, settings: Settings) -> WorkspaceSpec:
        image = settings.conditions.image
        root = NamedImage(image) if image else DebianRoot(self.packages)
        return WorkspaceSpec(image=root, as_root=self.user == "root", services=self.services)


@dataclass(frozen=True)
class EmptyStage:
    """The test itself seeds the workspace, sets the agent to work and judges."""

    workspace: Workspace

    def run(self) -> Any:
        raise TypeError("a Python test gets its evidence from agent.solve()")


@dataclass(frozen=True)
class PythonTask:
    scenario: ScenarioInfo
    pack: PackInfo
    source: tuple[Path, int]
    marker: Marker

    @contextmanager
    def stage(self, trial: Trial, agent: Agent, backend: Backend) -> Iterator[EmptyStage]:
        with closing(start_workspace(backend, agent.equip(self.marker.spec(trial.settings)))) as workspace:
            yield EmptyStage(workspace)

    def grade(self, evidence: Any) -> Any:
        raise TypeError("a Python test grades itself")

    def examples(self) -> Sequence[Example]:
        return ()


def parametrize(metafunc: pytest.Metafunc, settings: Settings) -> None:
    if len(labels := [label for *_, label in repeats(settings)]) > 1:
        metafunc.parametrize("bench_attempt", range(len(labels)), ids=labels, indirect=True)


def adopt_python_test(item: pytest.Function, settings: Settings) -> None:
    """Describe a test as a scenario, and plan its attempt."""
    choices = repeats(settings)
    parameters = dict(item.callspec.params) if hasattr(item, "callspec") else {}
    index = parameters.pop("bench_attempt", 0)
    assert isinstance(index, int)
    name = item.nodeid
    if len(choices) > 1:
        # Our parameter is the last; the scenario's id is what the test would be called without it.
        own = item.callspec.id[: -len(choices[index][2].encode("unicode_escape"))].removesuffix("-")
        name = name.removesuffix(f"[{item.callspec.id}]") + (f"[{own}]" if own else "")
    marker = Marker.on(item)
    scenario = ScenarioInfo(
        pack=marker.pack,
        id=name,
        title=(inspect.getdoc(item.function) or "").partition("\n")[0],
        category=marker.category,
        mode=marker.mode,
        digest=hashlib.sha256(inspect.getsource(item.function).encode()).hexdigest(),
        inputs_digest=_inputs_digest(item, name, parameters, marker) if choices else None,
    )
    task = PythonTask(scenario, PackInfo(name=marker.pack), (item.path, (item.location[1] or 0) + 1), marker)
    trial = Trial(scenario, *choices[index][:2], settings) if choices else None
    adopt(item, task, PlannedAttempt(task, trial, has_asserts=True) if trial else None)


def join_pack(item: pytest.Item, packs: Mapping[str, PackInfo]) -> None:
    """Give a Python test the weights and the request settings of the pack that it names."""
    task, planned = item.stash[TASK], item.stash.get(PLANNED, None)
    pack = packs[task.pack.name]
    if planned is None or not isinstance(task, PythonTask):
        return
    scenario = task.scenario
    if pack.sampling:
        inputs = json.dumps([scenario.inputs_digest, pack.sampling], sort_keys=True)
        scenario = scenario.model_copy(update={"inputs_digest": hashlib.sha256(inputs.encode()).hexdigest()})
    item.stash[TASK] = task = replace(task, scenario=scenario, pack=pack)
    item.stash[PLANNED] = planned._replace(task=task, trial=replace(planned.trial, scenario=scenario))


def bare_workspace(item: pytest.Item, resources: Resources) -> closing[Workspace]:
    """Start a workspace for a test that takes no agent."""
    return closing(start_workspace(resources.backend, Marker.on(item).spec(resources.settings)))


def _inputs_digest(item: pytest.Function, name: str, parameters: Mapping[str, object], marker: Marker) -> str:
    config = item.config
    hasher = config.stash.setdefault(_HASHER, InputHasher(config.rootpath))
    # pytest has no public way from a fixture's name to its function, but any module that can hold one is a plugin.
    plugins = [plugin for plugin in config.pluginmanager.get_plugins() if inspect.ismodule(plugin)]
    conftests = [each for each in plugins if not each.__name__.endswith("conftest") or _is_above(each, item.path)]
    facts = [
        marker.mode,
        sorted(marker.packages),
        *marker.model_dump(include={"user", "services"}, exclude_defaults=True),
    ]
    return hasher.digest(name, item.function, item.cls, item.fixturenames, conftests, parameters, facts)


def _is_above(conftest: object, path: Path) -> bool:
    return Path(getattr(conftest, "__file__", "")).parent in path.parents
