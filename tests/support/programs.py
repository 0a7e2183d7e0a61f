"""Running an agent program on one assignment, without the plugin."""

import os
import shutil
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from pytest_termbench.agents.protocol import AgentContext, Assignment
from pytest_termbench.agents.registry import create_agent
from pytest_termbench.values.coordinator import NoCoordinator
from pytest_termbench.values.settings import Conditions, Settings, Variant
from pytest_termbench.values.trial import Key
from pytest_termbench.workspace.spec import WorkspaceSpec
from tests.support.workspaces import cannot

STAND_IN_CLAUDE = Path(__file__).with_name("stand_in_claude.py")
STAND_IN_PILOT = Path(__file__).with_name("stand_in_pilot.py")
KEY = "sk-ant-dummy/host-only-0123456789"
MODEL = "claude-sonnet-4-5"


class Recorder(NoCoordinator):
    def __init__(self):
        self.spent, self.logged = [], ""

    def spend(self, usage):
        self.spent.append(usage)

    def log(self, key, text):
        self.logged += text


def agent_for(name, server=None, *, coordinator=None, workspace="local", open_book=False, wait_scale=1, **fields):
    if server:
        fields = {"model": f"anthropic/{MODEL}", "base_url": server.base_url, **fields}
    conditions = Conditions(open_book=open_book, timeout_multiplier=wait_scale, agent_timeout_multiplier=1)
    settings = Settings(workspace=workspace, conditions=conditions)
    return create_agent(AgentContext(Variant(name=name, agent=name, **fields), settings, coordinator or Recorder()))


@contextmanager
def equipped(backend, agent, spec=None):
    with closing(backend.start(agent.equip(spec or WorkspaceSpec()))) as workspace:
        yield workspace


def assignment(prompt="Write a greeting.", **fields):
    return Assignment(key=Key("pack", "S-1", "variant", 1), prompt=prompt, mode="multiround", **fields)


def output(workspace, command):
    return workspace.run(command, timeout=60).output


def need_npm():
    if shutil.which("npm") is None:
        cannot("npm is needed to fetch Claude Code")


def install(name):
    """Fetch a program. Do it before pytester moves HOME, where the package managers' settings are."""
    need_npm()
    agent_for(name).equip(WorkspaceSpec())


def rarely(*cases):
    """Return test cases that run only on request, to keep CI short."""
    wanted = pytest.mark.skipif(not os.environ.get("TERMBENCH_ALL_PROGRAMS"), reason="set TERMBENCH_ALL_PROGRAMS=1")
    cases = (case if isinstance(case, tuple) else [case] for case in cases)
    return [pytest.param(*case, marks=[pytest.mark.opt_in, wanted]) for case in cases]


def given_path(variable, what):
    if not os.environ.get(variable):
        pytest.skip(f"set {variable} to {what}")
    return os.path.abspath(os.environ[variable])


def harbor_program(name):
    return Path(given_path("TERMBENCH_HARBOR", "Harbor's virtual environment"), "bin", name)
