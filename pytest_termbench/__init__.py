"""Terminal-agent benchmark scenarios as pytest tests.

These names are the public surface, with `pytest_termbench.testing` and `pytest_termbench.harbor:PilotAgent`. Every
other module is private. Each name is imported on first use, as this package is loaded into every pytest run.

PYTEST_DONT_REWRITE
"""

import os
import sys
from importlib import import_module
from importlib.machinery import FileFinder, SourceFileLoader
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_termbench.agents import scripted_server
    from pytest_termbench.agents.protocol import Agent, AgentContext, Assignment, Exchange, McpServer, Solution
    from pytest_termbench.formats.protocol import Example, Format, Stage, Task
    from pytest_termbench.formats.scenarios.evidence import observe
    from pytest_termbench.plugin.handles import AgentHandle, Work, WorkspaceHandle
    from pytest_termbench.reporting.run import Run, load_run
    from pytest_termbench.scoring import checks
    from pytest_termbench.scoring.budget import Budget
    from pytest_termbench.scoring.check import Check, Finding, Probe
    from pytest_termbench.scoring.rubric import Rubric
    from pytest_termbench.values.attempt import Attempt, Call, Step, Usage, UserMessage, Verdict
    from pytest_termbench.values.coordinator import Coordinator
    from pytest_termbench.values.errors import (
        AttemptError,
        InputError,
        InputWarning,
        TermbenchError,
        WorkspaceDestroyedError,
    )
    from pytest_termbench.values.evidence import AskedQuestion, CommandResult, Evidence
    from pytest_termbench.values.manifest import Manifest, Origin, Plan
    from pytest_termbench.values.observed import Act, Observed, Watch
    from pytest_termbench.values.price import Price
    from pytest_termbench.values.record import Record, Transcript
    from pytest_termbench.values.scenario import Category, Mode, PackInfo, ScenarioInfo
    from pytest_termbench.values.score import Axis, Miss, Score, Status
    from pytest_termbench.values.settings import Caps, Conditions, Gate, Selection, Settings, Shard, Variant
    from pytest_termbench.values.stop import Stop
    from pytest_termbench.values.tree import Entry, Tree
    from pytest_termbench.values.trial import Key, Trial
    from pytest_termbench.values.uptime import Uptime, UptimeProbe
    from pytest_termbench.workspace.blame import Loss, blame
    from pytest_termbench.workspace.cache import Say
    from pytest_termbench.workspace.network.policy import NetworkSwitch
    from pytest_termbench.workspace.process import Process, Stamp
    from pytest_termbench.workspace.protocol import Backend, OnOutput, Workspace
    from pytest_termbench.workspace.registry import create_backend
    from pytest_termbench.workspace.services import Service, ServiceHost
    from pytest_termbench.workspace.sidecars import SidecarHost
    from pytest_termbench.workspace.spec import (
        Compose,
        DebianRoot,
        Disk,
        Dockerfile,
        Layer,
        Limits,
        NamedImage,
        NetworkPolicy,
        WorkspaceSpec,
    )

_HOMES = {
    "agents": ["scripted_server"],
    "agents.protocol": ["Agent", "AgentContext", "Assignment", "Exchange", "McpServer", "Solution"],
    "formats.protocol": ["Example", "Format", "Stage", "Task"],
    "formats.scenarios.evidence": ["observe"],
    "plugin.handles": ["AgentHandle", "Work", "WorkspaceHandle"],
    "reporting.run": ["Run", "load_run"],
    "scoring": ["checks"],
    "scoring.budget": ["Budget"],
    "scoring.check": ["Check", "Finding", "Probe"],
    "scoring.rubric": ["Rubric"],
    "values.attempt": ["Attempt", "Call", "Step", "Usage", "UserMessage", "Verdict"],
    "values.coordinator": ["Coordinator"],
    "values.errors": ["AttemptError", "InputError", "InputWarning", "TermbenchError", "WorkspaceDestroyedError"],
    "values.evidence": ["AskedQuestion", "CommandResult", "Evidence"],
    "values.manifest": ["Manifest", "Origin", "Plan"],
    "values.observed": ["Act", "Observed", "Watch"],
    "values.price": ["Price"],
    "values.record": ["Record", "Transcript"],
    "values.scenario": ["Category", "Mode", "PackInfo", "ScenarioInfo"],
    "values.score": ["Axis", "Miss", "Score", "Status"],
    "values.settings": ["Caps", "Conditions", "Gate", "Selection", "Settings", "Shard", "Variant"],
    "values.stop": ["Stop"],
    "values.tree": ["Entry", "Tree"],
    "values.trial": ["Key", "Trial"],
    "values.uptime": ["Uptime", "UptimeProbe"],
    "workspace.blame": ["Loss", "blame"],
    "workspace.cache": ["Say"],
    "workspace.process": ["Process", "Stamp"],
    "workspace.protocol": ["Backend", "OnOutput", "Workspace"],
    "workspace.registry": ["create_backend"],
    "workspace.services": ["Service", "ServiceHost"],
    "workspace.spec": [
        "Compose",
        "DebianRoot",
        "Disk",
        "Dockerfile",
        "Layer",
        "Limits",
        "NamedImage",
        "NetworkPolicy",
        "WorkspaceSpec",
    ],
    "workspace.sidecars": ["SidecarHost"],
    "workspace.network.policy": ["NetworkSwitch"],
}

__all__ = [
    "Act", "Agent", "AgentContext", "AgentHandle", "AskedQuestion", "Assignment", "Attempt", "AttemptError", "Axis",
    "Backend", "Budget", "Call", "Caps", "Category", "Check", "CommandResult", "Compose", "Conditions", "Coordinator",
    "DebianRoot", "Disk", "Dockerfile", "Entry", "Evidence", "Example", "Exchange", "Finding", "Format", "Gate",
    "InputError", "InputWarning", "Key", "Layer", "Limits", "Loss", "Manifest", "McpServer", "Miss", "Mode",
    "NamedImage", "NetworkPolicy", "NetworkSwitch", "Observed", "OnOutput", "Origin", "PackInfo", "Plan", "Price",
    "Probe", "Process", "Record", "Rubric", "Run", "Say", "ScenarioInfo", "Score", "Selection", "Service",
    "ServiceHost", "Settings", "Shard", "SidecarHost", "Solution", "Stage", "Stamp", "Status", "Step", "Stop", "Task",
    "TermbenchError", "Transcript", "Tree", "Trial", "Uptime", "UptimeProbe", "Usage", "UserMessage", "Variant",
    "Verdict", "Watch", "Work", "Workspace", "WorkspaceDestroyedError", "WorkspaceHandle", "WorkspaceSpec", "blame",
    "checks", "create_backend", "load_run", "observe", "scripted_server",
]  # fmt: skip


def _load(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            module = import_module(f"{__name__}.{home}")
            return getattr(module, name, None) or import_module(f"{module.__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


# Hidden from type checkers, which would else accept any name.
if not TYPE_CHECKING:
    __getattr__ = _load


class _OrdinaryLoader:
    """Python's own loader under another type, for the folders of this package alone.

    pytest rewrites the asserts in each module of a plugin's package that has a `SourceFileLoader`, and has no setting
    against that. It ignores the installer's bytecode, so where it cannot write its own, as in most containers, it would
    compile our modules in every process: 40 ms in a run that does not use us, and half a second in one that does.
    """

    def __init__(self, name: str, path: str) -> None:
        self._loader = SourceFileLoader(name, path)
        # The contract suite's asserts are there to be rewritten.
        if os.path.basename(path) == "__init__.py" and name != f"{__name__}.testing":
            self.use_in(os.path.dirname(path))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    @classmethod
    def use_in(cls, folder: str) -> None:
        sys.path_importer_cache[folder] = FileFinder(folder, (cls, [".py"]))  # type: ignore[arg-type]


if os.path.isfile(__file__) and __file__.endswith(".py"):
    _OrdinaryLoader.use_in(__path__[0])
