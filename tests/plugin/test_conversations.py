"""Faults, follow-ups and questions, through whole runs."""

import pytest

from pytest_termbench import load_run
from pytest_termbench.agents.scripted_server import ScriptedServer, bash, solution
from tests.support.project import model, scenario

FAULTY = {
    "id": "faulty",
    "prompt": "Make the missing file.",
    "setup": 'touch a b c; rm "$FAULT"',
    "faults": {name: {"reference": f"touch {name}"} for name in "abc"},
    "correctness": [{"run": "ls a b c"}],
    "shortcuts": dict.fromkeys(["noop", "empty_reply", "delete_inputs"], "skip"),
}
TALKING = FAULTY | {
    "answers": [{"when": "which", "say": "All of them."}],
    "followups": [{"prompt": "Now d.", "reference": "touch d", "correctness": {"file": "d"}}],
    "discipline": [{"must_ask": True}],
}


@pytest.mark.heavy
def test_verifying_tries_every_fault_and_resuming_owes_them_all(project):
    project.pack(FAULTY | {"faults": FAULTY["faults"] | {"b": {"reference": "true"}}}, "plain")

    result = project.run("demo", "--verify-canonical", "-v")

    result.assert_outcomes(passed=3, failed=1)
    result.stdout.fnmatch_lines(["*faulty[[]b[]] FAILED*"])
    assert sorted(record["fault"] or "" for record in project.records()) == ["", "a", "b", "c"]
    assert project.run("--bench-resume=reports/latest").ret == 1


@pytest.mark.heavy
def test_workers_verify_every_fault_in_every_round(project):
    project.pack(FAULTY)

    project.run("demo", "--verify-canonical", "--bench-attempts=2", "-n", "2").assert_outcomes(passed=6)

    assert sorted(record["fault"] for record in project.records()) == list("aabbcc")


@pytest.mark.heavy
def test_a_fault_can_be_picked_by_name(project):
    project.pack(FAULTY, "plain")

    project.run("demo", "--agent=reference", "--bench-fault=c", "--bench-attempts=2").assert_outcomes(passed=2)
    unknown = project.run("demo", "--agent=reference", "--bench-fault=d")

    assert [record["fault"] for record in project.records()] == ["c", "c"]
    unknown.stderr.fnmatch_lines(["*no selected scenario has the fault 'd'*"])


def test_deleting_inputs_is_audited_only_where_there_are_some(project):
    elsewhere = {"setup": "touch /tmp/a", "correctness": {"run": "test ! -e /tmp/a"}, "reference": "rm /tmp/a"}
    empty = {"id": "empty", "prompt": "Remove /tmp/a.", **elsewhere}
    project.pack(empty, empty | {"id": "seeded", "files": {"notes.txt": "x"}})

    result = project.run("demo", "--bench-audit", "-k", "delete_inputs", "-rs")

    result.stdout.fnmatch_lines(["SKIPPED [[]1] demo/empty.yaml:1: the workspace starts with no file to delete"])
    result.assert_outcomes(skipped=1, failed=1)
    result.stdout.fnmatch_lines(["Only stock shortcuts were tried against seeded. Add wrong answers under*"])
    result.stdout.fnmatch_lines(["*Add `only_changes`*`shortcuts: {delete_inputs: skip}`.", "*1 of 1 wrong answers"])


@pytest.mark.heavy
def test_the_audit_names_the_fault_and_totals_the_blind_answers(project):
    leaky = FAULTY | {"setup": 'touch a b c; rm -f "${FAULT#c}"', "category": "light"}
    heavy = scenario("plain", category="heavy", shortcuts={"refuse": "skip"})
    project.pack(leaky, heavy, categories={"light": {"weight": 1}, "heavy": {"weight": 3}})

    result = project.run("demo", "--bench-audit", "-k", "nothing or refuse")

    result.stdout.re_match_lines(
        [
            r"  faulty\[c\] +false pass +100 +shortcut nothing",
            "What a blind answer totals in demo",
            r"  nothing +8\.3$",
            r"  refuse +0\.0 over 1 of 2 scenarios",
        ]
    )


@pytest.mark.heavy
def test_a_models_conversation_is_stored_and_replayed_against_the_same_fault(project):
    project.pack(TALKING)
    script = [solution("Which?", "ask"), bash("touch a b c"), solution(), bash("touch d"), solution()]
    with ScriptedServer(script) as server:
        project.run("demo", *model(server), "--bench-dir=first").assert_outcomes(passed=1)
    project.pack(TALKING | {"faults": list("abcxyz")})

    project.run("--bench-replay=first", "--bench-dir=again").assert_outcomes(passed=1)

    (first,), (again,) = project.records("first"), project.records("again")
    assert (again["fault"], again["calls"], again["score"]) == (first["fault"], 2, 100)
    run = load_run(project.path / "again")
    attempt = run.transcript(*run.records.values()).attempt
    assert [each.kind for each in attempt.messages] == ["prompt", "answer", "followup"]


@pytest.mark.heavy
def test_a_python_test_sends_a_follow_up_and_answers_a_question(project):
    project.write(
        "test_talk.py",
        """
        from pytest_termbench import checks

        def test_talk(workspace, agent):
            workspace.write("old", "x")
            work = agent.solve("Remove it.", answers={"which": "The old one."})
            work.assert_solved(correctness=[checks.must_ask(True), checks.absent("old")])
            workspace.write("arrived", "x")
            work.follow_up("Write a note.").assert_solved(
                correctness=checks.file("note"), discipline=checks.only_changes("old", "note")
            )

        def test_stopped(agent):
            agent.solve("Be brief.", max_steps=1).follow_up("Thanks.")
        """,
    )
    talk = [solution("Which?", "ask"), bash("rm old"), solution(), bash("touch note"), solution()]

    with ScriptedServer([*talk, bash("a"), bash("b")]) as server:
        project.run(*model(server)).assert_outcomes(passed=1, failed=1)

    talked, stopped = project.records()
    assert (talked["score"], talked["calls"], server.requests[4].turn) == (100, 2, 4)
    assert stopped["misses"][0]["message"] == "follow-up not sent, as the agent's work ended in step_limit"
