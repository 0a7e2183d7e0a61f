"""Each fault in each phase of an attempt, in real pytest processes with a model that is right.

A seeded sample runs by default, with every phase and every fault in it. TERMBENCH_ALL_FAULTS=1 runs the whole cross.
"""

import contextlib
import itertools
import json
import os
import random
import signal
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen

import pytest

from pytest_termbench.agents.scripted_server import ScriptedServer, bash, solution
from pytest_termbench.testing.helpers import wait_until
from tests.support.link import Link
from tests.support.project import model, scenario, wanted
from tests.support.sandboxes import FromHost, send
from tests.support.workspaces import engine_socket

pytestmark = pytest.mark.heavy

PHASES = ["start", "seeding", "request", "command", "checks", "teardown", "writing"]
LIMIT = 6
"""Seconds for the setup, a command and a check. Pauses and stalls last longer."""
PATIENCE = 300
CLEAN = {"status": "pass", "score": 100, "stop_reason": "finished", "calls": 2, "verdict": "done"}


@dataclass
class Victims:
    pytest: Popen
    sandbox: FromHost
    link: Link


def outlast_the_limit():
    time.sleep(LIMIT + 1)


# Each fault strikes before its `yield`, while the attempt is held. The rest comes once the attempt may go on.
def link_cut(victims):
    victims.link.cut()
    yield


def engine_away(victims):
    victims.link.cut(new_too=True)
    yield
    time.sleep(3)
    victims.link.mend()


def stall(victims):
    victims.link.stall(new_too=True)
    yield
    outlast_the_limit()
    victims.link.mend()


def endless_stall(victims):
    victims.link.stall(new_too=True)
    yield


def sandbox_killed(victims):
    victims.sandbox.kill()
    yield


def sandbox_paused(victims):
    victims.sandbox.pause()
    yield
    outlast_the_limit()
    victims.sandbox.resume()


def pytest_paused(victims):
    victims.pytest.send_signal(signal.SIGSTOP)
    yield
    outlast_the_limit()
    victims.pytest.send_signal(signal.SIGCONT)


def both_paused(victims):
    victims.pytest.send_signal(signal.SIGSTOP)
    yield from sandbox_paused(victims)
    victims.pytest.send_signal(signal.SIGCONT)


def sandbox_terminated(victims):
    victims.sandbox.signal_all(signal.SIGTERM)
    yield


def pytest_terminated(victims):
    victims.pytest.terminate()
    yield


def sandbox_then_pytest_terminated(victims):
    yield from sandbox_terminated(victims)
    time.sleep(1)
    victims.pytest.terminate()


HARMLESS = [stall, sandbox_paused, pytest_paused, both_paused]
SIGNALS = [sandbox_terminated, pytest_terminated, sandbox_then_pytest_terminated]
FAULTS = [link_cut, engine_away, endless_stall, sandbox_killed, *HARMLESS, *SIGNALS]


def cases():
    chosen = [
        (name, phase, fault)
        for name, phase, fault in itertools.product(["local", "docker"], PHASES, FAULTS)
        if name == "docker" or fault is not engine_away
    ]
    if not os.environ.get("TERMBENCH_ALL_FAULTS"):
        draw = random.Random(14)
        phases = itertools.cycle(draw.sample(PHASES, len(PHASES)))
        pairs = [(next(phases), fault) for fault in FAULTS]
        chosen = [draw.choice([case for case in chosen if case[1:] == pair]) for pair in pairs]
    return [pytest.param(name, phase, fault, id=f"{name}-{phase}-{fault.__name__}") for name, phase, fault in chosen]


def wait_here(phase):
    """Return a script that, if `phase` is to be held, waits for SIGUSR1 and then needs a moment more."""
    return f'if [ "${{HOLD-}}" = {phase} ]; then {{ (exec -a held sleep 600) || [ $? = 138 ]; }} && sleep 0.3; fi'


def held_scenario(name):
    check = {"run": f"{wait_here('checks')} && cat {name}.txt", "stdout": "ok\n", "timeout": LIMIT}
    return scenario(
        name,
        mode="multiround",
        setup=f"{wait_here('seeding')} && echo ok > seeded",
        correctness=[{"file": f"{name}.txt", "text": "ok\n"}, check],
        efficiency={"full": 20, "half": 40},
        limits={"setup_timeout": LIMIT, "command_timeout": LIMIT},
    )


class HeldRun:
    """A run of two scenarios, whose first attempt waits in one phase."""

    def __init__(self, project, phase):
        self._project, self._phase = project, phase
        self.folder = project.pytester.mkdir("signals")
        self._may_answer = threading.Event()

    def answer(self, request):
        if self._phase == "request" and request.turn == 1:
            (self.folder / "held").touch()
            self._may_answer.wait(PATIENCE)
        write = f"{wait_here('command')} && cp seeded {wanted(request)}.txt"
        return [bash("ls"), bash(write), solution()][request.turn]

    def strike(self, fault, backend, link, *arguments):
        """Start pytest, bring on the fault in the chosen phase, and return pytest's exit status."""
        plan = {"folder": str(self.folder), "phase": self._phase, "link": link.path}
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("FAULT_PLAN", json.dumps(plan | {"impatient": fault is endless_stall}))
            patch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)
            patch.setenv("DOCKER_HOST", link.url)
            arguments = [*arguments, "--bench-dir=run", "--bench-fail-under=100"]
            process = self._project.start(*arguments, workspace=backend.name, plugins=["tests.faults.holding"])
        self._wait_until_held(process, backend if backend.name == "docker" else None)
        with contextlib.contextmanager(fault)(Victims(process, self.sandbox, link)):
            self._let_go()
        return process.wait(PATIENCE)

    def _wait_until_held(self, process, docker):
        def waiting_for(condition):
            wait_until(lambda: condition() or process.poll() is not None, PATIENCE)
            assert process.poll() is None, self.log

        waiting_for((self.folder / "workspace").exists)
        self.sandbox = FromHost(json.loads((self.folder / "workspace").read_text()), docker)
        waiting_for(lambda: (self.folder / "held").exists() or self.sandbox.find("held"))

    def _let_go(self):
        send(self.sandbox.find("held"), signal.SIGUSR1)
        (self.folder / "go").touch()
        self._may_answer.set()

    @property
    def log(self):
        return (self._project.path / "background.log").read_text()

    def results(self):
        """Return the last record of each scenario."""
        records = self._project.records("run")
        return {record["scenario"]: {field: record.get(field) for field in CLEAN} for record in records}


@pytest.fixture
def project(project):
    project.pack(held_scenario("a"), held_scenario("b"))
    return project


def test_the_clean_run(project, backend):
    run = HeldRun(project, None)
    with ScriptedServer(run.answer) as server:
        assert project.run(*model(server), "--bench-dir=run", workspace=backend.name).ret == 0
    assert run.results() == {"a": CLEAN, "b": CLEAN}


@pytest.mark.parametrize(("name", "phase", "fault"), cases())
def test_a_fault_gives_the_clean_score_or_an_error_that_resuming_mends(project, open_backend, name, phase, fault):
    backend, run = open_backend(name), HeldRun(project, phase)
    with ScriptedServer(run.answer) as server:
        with Link(engine_socket(backend) if name == "docker" else None) as link:
            status = run.strike(fault, backend, link, *model(server))

        results = run.results()
        graded = {
            key: result for key, result in results.items() if (result["status"], result["score"]) != ("error", None)
        }
        assert graded == dict.fromkeys(graded, CLEAN), run.log
        assert status != 0 or len(graded) == 2, run.log
        assert "harness_error" not in str(results), run.log
        assert "INTERNALERROR" not in run.log
        if fault in HARMLESS:
            assert (status, len(graded)) == (0, 2), run.log
        wait_until(lambda: not run.sandbox.processes())

        assert project.run(*model(server), "--bench-resume=run", workspace=name).ret == 0
    assert run.results() == {"a": CLEAN, "b": CLEAN}


@pytest.mark.parametrize(
    ("fault", "ending"),
    [(sandbox_killed, ("error", "workspace_failed")), (sandbox_paused, ("pass", "finished"))],
    ids=["killed", "paused"],
)
def test_an_agent_program_is_treated_as_a_model_is(project, local, fault, ending):
    project.pack(scenario("a", limits={"agent_timeout": LIMIT}), name="timed")
    run, program = HeldRun(project, "command"), f"{wait_here('command')} && echo ok > a.txt"
    with Link() as link:
        run.strike(fault, local, link, "timed", "--agent=command", f"--bench-agent-command={program}")
    assert (run.results()["a"]["status"], run.results()["a"]["stop_reason"]) == ending, run.log
