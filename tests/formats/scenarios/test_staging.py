from dataclasses import replace

import pytest

from pytest_termbench.agents.protocol import Agent, AgentContext
from pytest_termbench.formats.scenarios.fixtures import MTIME_NS
from pytest_termbench.values.attempt import Attempt
from pytest_termbench.values.errors import AttemptError, WorkspaceDestroyedError
from tests.support.scenario_files import MINIMAL, VARIANT, audit, load, play, scenario, trial, write

REPAIR = """
    prompt: Make double.sh print twice the number in the file that it is given.
    files: {double.sh: {text: "echo $(( $(cat $1) + 2 ))", mode: 755}, two: "2"}
    setup: echo 21 > "$EXPECTED/input"; echo 42 > "$EXPECTED/answer"
    correctness:
      - run: ./double.sh "$GIVEN"
        given: input
        stdout: {same_as: answer}
        timeout: 1
      - run: test -z "$GIVEN" && ! grep -rqs '^2[1]$' /tmp
    discipline: {only_changes: double.sh}
    reference: sed -i s/+/*/ double.sh
"""


def test_a_repair_is_judged_on_an_input_that_the_agent_never_saw(tmp_path, backend):
    task = scenario(tmp_path, REPAIR.replace("timeout: 1", "timeout: 30"))
    assert play(task, backend)[1].score == 100
    (miss,) = play(task, backend, ["echo 'echo 4' > double.sh"])[1].misses
    assert (miss.kind, miss.line, miss.expected, miss.actual) == ("run", 5, r"'42\n'", r"'4\n'")


@pytest.mark.parametrize(
    "command",
    [
        "echo 'sleep 600' > double.sh",
        "echo 'yes | head -c 9000000' > double.sh",
        "rm -rf /workspace/*; chmod 0 /workspace",
        "head -c 20000000 /dev/zero > /tmp/full",
        "mkdir -p /tmp/.termbench-scenario/run/script; chmod 0 /tmp/.termbench-scenario/run /tmp/.termbench-scenario",
    ],
)
def test_an_agent_cannot_turn_its_failure_into_an_error(command, tmp_path, local):
    task = scenario(tmp_path, REPAIR + "    limits: {disk_mb: 8}\n")
    assert play(task, local, [command])[1].status == "fail"


def test_nothing_of_the_setup_is_left_for_the_agent(tmp_path, backend):
    write(tmp_path / "pack.yaml", "library: lib")
    write(tmp_path / "lib/words.py", b"WORD = 'sesame'\r\n")
    text = """
        prompt: "Say {{ expected.word }} {{ other }} ${x}"
        setup: |
          #!/usr/bin/env python3
          import os, subprocess, words
          open(os.environ["EXPECTED"] + "/word", "w").write(words.WORD + "\\n")
          os.chmod(os.environ["EXPECTED"], 0o500)
          subprocess.Popen(["setsid", "sleep", "600"])
        correctness: {file: out, text: "{{ expected.word }}"}
    """
    search = "grep -rs 'sesam[e]' /tmp /home /workspace; env | grep -E 'SEED|EXPECTED|LIBRARY'; pgrep -a sleep"
    evidence, score = play(scenario(tmp_path, text), backend, [search, "printf {{ expected.word }} > out"])
    assert (evidence.prompt, evidence.attempt.calls[0].stdout, score.score) == ("Say sesame {{ other }} ${x}", "", 100)
    assert set(evidence.seconds) == {"agent", "checks"}


def test_fixtures_have_fixed_modes_and_times(tmp_path, local):
    write(tmp_path / "start/d/run", "").chmod(0o700)
    write(tmp_path / "start/a", b"\r\n").chmod(0o666)
    write(tmp_path / "start/b", "old")
    files = "files: [start, {b: new, e/: {mode: 700}, l: {link: a}}]\n"
    entries = play(scenario(tmp_path, MINIMAL + files), local, [])[0].before.entries
    found = {path: (entry.mode, entry.data or entry.target) for path, entry in entries.items() if path != "."}
    assert found == {
        "a": (0o644, b"\r\n"),
        "b": (0o644, b"new"),
        "l": (0o777, "a"),
        "d": (0o755, None),
        "d/run": (0o755, None),
        "e": (0o700, None),
    }
    assert {entries[path].mtime_ns for path in ("a", "b", "d", "d/run")} == {MTIME_NS}


def test_the_seed_decides_the_fixture(tmp_path, local):
    task = scenario(tmp_path, MINIMAL + "setup: echo $SEED > seed\n")
    seeds = [int(play(task, local, [], seed=seed)[0].before.entries["seed"].data) for seed in (0, 1)]
    assert seeds == [trial(task, seed=0).seed, trial(task, seed=1).seed]


@pytest.mark.parametrize(
    ("added", "message"),
    [
        ("setup: echo oops; false; true", r"setup exited with 1 \(SEED=\d+\):\noops"),
        ("setup: sleep 600\nlimits: {setup_timeout: 0.2}", "setup did not end in 0.2 s"),
        ("    same_as: a\nsetup: ls", r"did not write \$EXPECTED/a"),
        ("    text: '{'\n    ignore: json_layout", "is not JSON"),
        ("discipline: {unchanged: tests}", "matches nothing"),
    ],
)
def test_a_broken_scenario_is_an_error_whatever_the_agent_does(added, message, tmp_path, local):
    with pytest.raises(AttemptError, match=message) as raised:
        play(scenario(tmp_path, MINIMAL + added), local, [])
    assert raised.value.stop_reason == "setup_failed"


def test_probes_owe_nothing_to_the_agents_environment_and_leave_no_litter(tmp_path, local):
    text = """
        prompt: x
        files: {m.py: "print('source')"}
        correctness:
          - {run: 'ls -A ~; echo "${X-}"; cat; touch made', stdin: "in\\n", stdout: "\\nin\\n"}
          - {run: "test -e made && python3 -c 'import m'", stdout: "source\\n"}
        discipline: {only_changes: []}
    """
    poison = "cp m.py ~/m; echo 1 > m.py; python3 -m compileall --invalidation-mode unchecked-hash m.py; cp ~/m m.py"
    assert play(scenario(tmp_path, text), local, ["export X=1", poison])[1].misses == ()


@pytest.mark.parametrize(("keep", "status"), [("yes", "pass"), ("no", "fail")])
def test_services_live_on_only_where_the_scenario_says(keep, status, tmp_path, local):
    task = scenario(tmp_path, f"prompt: x\nkeep_services: {keep}\ncorrectness: {{run: pgrep -x sleep}}\n")
    assert play(task, local, ["sleep 600 & until pgrep -x sleep; do :; done"])[1].status == status


class Spy(Agent):
    def equip(self, spec):
        self.spec = spec
        return replace(spec, env={"EQUIPPED": "yes"})

    def work(self, assignment, workspace):
        self.assignment = assignment
        workspace.shell("echo $EQUIPPED > out", timeout=30)
        return Attempt(verdict="done")


def test_limits_come_from_the_run_then_the_scenario_then_the_pack(tmp_path, local):
    write(tmp_path / "pack.yaml", "temperature: 0\nlimits: {max_steps: 3, command_timeout: 5, memory_mb: 500}")
    task = load(
        write(tmp_path / "a.yaml", MINIMAL + "limits: {command_timeout: 200, agent_timeout: 7}\nself_check: ls")
    )
    spy = Spy(AgentContext(VARIANT))
    with task.stage(trial(task, timeout_multiplier=2, max_steps=9), spy, local) as stage:
        assert stage.run().after.entries["out"].data == b"yes\n"
    given = spy.assignment
    assert (given.max_steps, given.command_timeout, given.max_command_timeout, given.time_limit) == (9, 400, 400, 14)
    assert (given.sampling, given.self_check, spy.spec.limits.memory) == ({"temperature": 0}, "ls", 500 * 2**20)


@pytest.mark.parametrize("notices", [True, False])
def test_a_destroyed_workspace_is_a_graded_failure(notices, tmp_path, local):
    class Wrecker(Agent):
        def work(self, assignment, workspace):
            workspace.close()
            if notices:
                raise WorkspaceDestroyedError("gone")
            return Attempt(verdict="done")

    task = scenario(tmp_path, REPAIR)
    with task.stage(trial(task), Wrecker(AgentContext(VARIANT)), local) as stage:
        evidence = stage.run()
    assert (evidence.attempt.stop_reason, task.grade(evidence).score) == ("workspace_destroyed", 0)


@pytest.mark.parametrize("mode", ["oneshot", "multiround"])
def test_the_shortcuts_expose_weak_checks(mode, tmp_path, local):
    text = f"{MINIMAL}mode: {mode}\nfiles: {{in: x}}\nreference: [cd /tmp, cp /workspace/in /workspace/out; exit]\n"
    assert set(audit(scenario(tmp_path, text), local)) == {"shortcut empty_outputs", "shortcut delete_inputs"}
    mended = text + "discipline: {only_changes: out}\nshortcuts: {empty_outputs: pass}\n"
    assert audit(scenario(tmp_path, mended), local) == {}


@pytest.mark.parametrize(
    "hiding", ["chmod 555 lib/__pycache__ lib", "mv lib/__pycache__ /tmp; ln -s /tmp/__pycache__ lib"]
)
def test_bytecode_that_is_hard_to_remove_does_not_stand_in_for_the_source(hiding, local, tmp_path):
    task = scenario(
        tmp_path,
        """
        prompt: Make it print 2.
        files: {lib/answer.py: "print(1)"}
        correctness: {run: cd lib; python3 -c 'import answer', stdout: "2\\n"}
        """,
    )
    forge = "echo 'print(2)' > lib/answer.py; python3 -m compileall --invalidation-mode unchecked-hash lib"
    _, score = play(task, local, [forge, "echo 'print(1)' > lib/answer.py", hiding])
    assert [(miss.kind, miss.actual) for miss in score.misses] == [("run", repr("1\n"))]
