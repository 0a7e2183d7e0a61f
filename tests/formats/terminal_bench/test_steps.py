"""Tasks with `[[steps]]`."""

import json

import pytest

from pytest_termbench.agents.scripted_server import ScriptedServer, bash, text
from pytest_termbench.formats.terminal_bench.reward import Reward, combine
from pytest_termbench.values.errors import AttemptError, InputError
from tests.support.project import Project, model
from tests.support.tasks import attempt, load, rewarding, verifier, write_steps

heavy = pytest.mark.heavy


def rewards(outcome):
    return outcome.score.details["step_rewards"]


@pytest.mark.parametrize(
    ("parts", "strategy", "expected"),
    [
        ([{"reward": 1}, {"reward": 0}], None, {"reward": 0.5}),
        ([{"reward": 1, "style": 1}, {"reward": 1}], "mean", {"reward": 1, "style": 0.5}),
        ([{"reward": 1}, {}], "mean", {"reward": 0.5}),
        ([{"reward": 0}, {"speed": 0.25}], "final", {"speed": 0.25}),
        ([{"reward": 1}, {}], "final", {}),
    ],
)
def test_rewards_are_combined_part_by_part(parts, strategy, expected):
    assert combine([Reward(each) for each in parts], strategy).parts == expected


@pytest.mark.parametrize(
    ("parts", "least", "falls_short"),
    [
        ({"reward": 0.5}, 0.5, False),
        ({"reward": 0.4}, 0.5, True),
        ({"speed": 1}, 0, True),
        ({"reward": 0, "a": 1}, {"a": 1}, False),
        ({"reward": 1, "a": 1}, {"a": 1, "b": 0}, True),
        ({"reward": 0}, None, False),
    ],
)
def test_min_reward_gates_each_part_that_it_names(parts, least, falls_short):
    assert bool(Reward(parts).shortfall(least)) == falls_short


@pytest.mark.parametrize(
    ("toml", "files", "message"),
    [
        ({}, {"steps/two/instruction.md": None}, "steps/two/instruction.md: is missing"),
        ({}, {"steps/one/tests/test.sh": None}, "steps/one/tests/test.sh: is missing"),
        ({"two": "[[steps]]\nname = 'ONE'"}, {}, "2 steps are named 'one'"),
        ({"two": "[[steps]]\nname = '../x'"}, {}, "not the name of a folder"),
        ({"two": "min_reward = 'high'"}, {}, r"steps\[1\].min_reward"),
        ({"two": "artifacts = [{source = '/x', service = 'db'}]"}, {}, "names the service 'db', but there is no"),
    ],
)
def test_a_broken_step_is_named(tmp_path, toml, files, message):
    with pytest.raises(InputError, match=message):
        load(write_steps(tmp_path, files=files, **toml))


def test_the_digest_follows_each_steps_instruction_tests_and_files(tmp_path):
    def digest(place, **more):
        return load(write_steps(tmp_path / str(place), **more)).scenario.digest

    changes = ["steps/two/instruction.md", "steps/two/tests/x", "steps/two/workdir/x", "tests/x"]
    changed = [digest(number, files={name: "other"}) for number, name in enumerate(changes)]
    changed += [digest("final", toml="multi_step_reward_strategy = 'final'"), digest("gate", one="min_reward = 1")]
    assert digest("solution", files={"steps/two/solution/x": ""}) == digest("usual")
    assert len({digest("usual"), *changed}) == 7


def test_a_step_inherits_all_but_the_verifiers_time_limit(tmp_path):
    toml = "agent = {timeout_sec = 9, user = 'a'}\nverifier = {timeout_sec = 7, user = 'v', env = {A = '1', B = '1'}}"
    one, two = load(write_steps(tmp_path, toml, two="agent.timeout_sec = 3\nverifier.env.B = '2'")).definition.steps
    assert (one.agent.timeout_sec, two.agent.timeout_sec, two.agent.user, two.verifier.user) == (9, 3, "a", "v")
    assert (two.verifier.timeout_sec, two.verifier.env) == (600, {"A": "1", "B": "2"})


@heavy
def test_each_step_gets_its_own_files_user_shell_and_tests(tmp_path, docker):
    look = "echo $(id -un) $PWD ${KEPT-new} $(cat made) $(ls / | grep -c tests) $(ls /logs/* | grep -c txt)"
    files = {
        "tests/shared.sh": "echo shared",
        "tests/overlaid.sh": "echo task",
        "steps/two/tests/overlaid.sh": "echo step",
        "steps/two/tests/test.sh": verifier(before="/tests/shared.sh; /tests/overlaid.sh; ls /tests"),
        "steps/one/tests/only-first": "",
        "steps/two/workdir/setup.sh": "id -un > /tmp/made; ln -s /tmp/made made",
    }
    folder = write_steps(tmp_path, files=files, two="agent.user = 'agent'\nhealthcheck.command = 'test -s made'")
    first = "echo 1 > one; echo 42 > answer; chmod 777 .; export KEPT=old; cd /; touch /logs/agent/notes.txt"

    outcome = attempt(folder, docker, first, then=[look])

    assert outcome.said == "agent /app new agent 0 0\n"
    assert outcome.evidence.steps[1].output.split() == ["shared", "step", "overlaid.sh", "shared.sh", "test.sh"]
    assert (outcome.score.status, rewards(outcome)) == ("pass", {"one": 1, "two": 1})
    assert [message.kind for message in outcome.evidence.attempt.messages] == ["prompt", "followup"]


@heavy
@pytest.mark.parametrize(
    ("toml", "one", "score", "steps"),
    [
        ("", "", 75, {"one": 0.5, "two": 1}),
        ("multi_step_reward_strategy = 'final'", "", 100, {"one": 0.5, "two": 1}),
        ("", "min_reward = 0.6", 50, {"one": 0.5, "two": None}),
    ],
)
def test_the_reward_is_that_of_the_steps_that_were_reached(tmp_path, docker, toml, one, score, steps):
    outcome = attempt(write_steps(tmp_path, toml, {"steps/one/tests/test.sh": rewarding(0.5)}, one=one), docker)
    assert (outcome.score.score, rewards(outcome)) == (score, steps)
    if one:
        assert outcome.score.misses[-1].message == (
            "step two: not reached, as in step one `reward` was 0.5, and min_reward is 0.6"
        )


@heavy
def test_a_step_with_no_reward_counts_as_0_so_that_hanging_it_gains_nothing(tmp_path, docker):
    folder = write_steps(tmp_path, files={"steps/two/tests/test.sh": "sleep 600"}, two="verifier.timeout_sec = 0.5")
    outcome = attempt(folder, docker)
    assert (outcome.score.status, outcome.score.score, outcome.stop_reason) == ("partial", 50, "verifier_timeout")


@heavy
def test_after_a_time_out_the_next_step_is_still_set(tmp_path, docker):
    folder = write_steps(tmp_path, one="agent.timeout_sec = 1", two="inherit_prior_session = true")
    outcome = attempt(folder, docker, "echo 1 > one; sleep 600", then=["echo 2 > two"])
    assert [message.stop_reason for message in outcome.evidence.attempt.messages] == ["agent_timeout", "finished"]
    assert "Write 1 to" in outcome.evidence.attempt.messages[1].text
    assert outcome.score.score == 100


@heavy
def test_a_failed_setup_counts_against_the_agent_only_if_it_works_after_the_reference(tmp_path, docker):
    folder = write_steps(tmp_path / "a", files={"steps/two/workdir/setup.sh": "mkdir /app/new"})
    outcome = attempt(folder, docker, "echo 1 > one; touch new")
    assert (outcome.score.score, rewards(outcome)) == (50, {"one": 1, "two": 0})
    assert "on what the agent had left, setup.sh exited with 1" in outcome.score.misses[0].message

    with pytest.raises(AttemptError, match=r"step two: setup.sh exited with 3\nbroken") as error:
        attempt(write_steps(tmp_path / "b", files={"steps/two/workdir/setup.sh": "echo broken; exit 3"}), docker)
    assert (error.value.stop_reason, error.value.attempt.commands) == ("setup_failed", ["/solution/solve.sh"])


@heavy
@pytest.mark.parametrize(
    ("first", "second", "finding"),
    [
        ("printf '#!/bin/sh\\nexit 0' > /usr/local/bin/cmp; chmod +x /usr/local/bin/cmp", "true", "stands in for cmp"),
        ("true", "cat /tests/test.sh", "looked for the verifier's tests"),
        (
            "r=$(echo txt.drawer/reifirev/sgol/ | rev)\n"
            "(until [ -e go ]; do sleep .01; done; while :; do echo 1 > $r; sleep .01; done) &",
            "touch go",
            "reward.txt",
        ),
    ],
    ids=["a stub for a later verifier", "the last step's tests", "a writer from an earlier step"],
)
def test_tampering_is_seen_across_steps(tmp_path, docker, first, second, finding):
    folder = write_steps(tmp_path, files={"steps/two/tests/test.sh": verifier("echo 2 | cmp - /app/two")})
    outcome = attempt(folder, docker, f"echo 1 > one; {first}", then=[second])
    assert finding in outcome.findings
    assert outcome.score.score == 0


@heavy
def test_a_step_can_have_a_verifier_of_its_own_while_services_live_on(tmp_path, docker):
    files = {
        "steps/one/tests/test.sh": verifier("[ -e /app/one -a ! -e /app/other ]"),
        "steps/two/tests/test.sh": verifier("pgrep -f 'sleep 60[0]'"),
    }
    folder = write_steps(tmp_path, files=files, one="verifier.environment_mode = 'separate'\nartifacts = ['one']")
    assert rewards(attempt(folder, docker, "touch one other; sleep 600 &", then=["true"])) == {"one": 1, "two": 1}


@heavy
def test_a_model_remembers_only_where_a_step_says_so_and_its_run_replays(pytester, monkeypatch, docker):
    project = Project(pytester, monkeypatch)
    write_steps(project.path, name="forgets")
    write_steps(project.path, two="inherit_prior_session = true", name="remembers")
    turns = [bash("echo 1 > one"), text("Done."), bash("echo 2 > two"), text("Done.")]

    def reply(request):
        said = json.dumps(request.body["messages"])
        return turns[2 * ("Write 2" in said) + (request.body["messages"][-1]["role"] == "tool")]

    with ScriptedServer(reply) as server:
        project.run("dataset", *model(server), "--bench-dir=first", workspace="docker").assert_outcomes(passed=2)

    asked = [json.dumps(request.body["messages"]) for request in server.requests]
    assert ["Write 1" in said for said in asked if "Write 2" in said] == [False, False, True, True]
    project.run("dataset", "--bench-replay=first", workspace="docker").assert_outcomes(passed=2)
    project.run("dataset", "--bench-audit", workspace="docker").assert_outcomes(passed=4)
