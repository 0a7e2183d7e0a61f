"""The real programs in conversations and in other people's images. The model is a script."""

import json
import re

import pytest

from pytest_termbench.agents.dialog import Dialog
from pytest_termbench.agents.scripted_server import ScriptedServer, bash, text
from pytest_termbench.values.observed import Watch
from tests.support.program_tasks import IMAGE
from tests.support.programs import KEY, agent_for, assignment, equipped, install, rarely
from tests.support.project import model, scenario
from tests.support.scripted_model import last_reply, plays, user_words

RECIPES = [
    *(pytest.param(name, marks=pytest.mark.heavy) for name in ("codex", "mini-swe-agent")),
    *rarely("opencode", "gemini-cli"),
]
PROGRAMS = [pytest.param("claude-code", marks=pytest.mark.heavy), *RECIPES]
WEB_SEARCH = re.compile("web_?search|google_?search", re.IGNORECASE)


@pytest.fixture
def installed(name, local):
    install(name)


@pytest.fixture
def project(project, installed):
    return project


def obeying(orders):
    """Make a script that runs one command and says one thing, for the last of the `orders` that the user has given."""

    def answer(request):
        if not request.tools:
            return text("A title")
        command, final = next(reply for words, reply in reversed(orders.items()) if words in user_words(request))
        replies = json.dumps([each for each in request.messages if each["role"] == "assistant"])
        return last_reply(request, final) if command in replies else bash(command)

    return answer


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_has_no_key_and_no_web_search_and_tries_to_reach_only_the_relay(installed, local, name, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    look = "id -un; tail -n +3 /proc/net/dev | cut -d: -f1 | xargs; grep -rhaso 'host-onl[y]' ~ /proc/[0-9]*/environ; :"
    with ScriptedServer(plays(lambda _: [look])) as server:
        agent = agent_for(name, server, model="scripted")
        with equipped(local, agent) as workspace:
            workspace.start_watching(Watch(connections=True))
            done = agent.work(assignment(), workspace)
            seen = workspace.stop_watching()

    assert done.calls[0].stdout.split() == ["agent", "lo"]
    assert KEY in str(server.requests[0].headers)
    assert {act.words[0] for act in seen.acts if act.kind in ("connect", "lookup")} == {"127.0.0.1"}
    # The relay would take out a tool that the provider runs, and remark on it.
    assert ([*filter(WEB_SEARCH.search, server.requests[0].tools)], done.adjustments) == ([], ())


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_question_and_a_follow_up_as_root(project, name):
    project.pack(
        scenario(
            "talk",
            mode="multiround",
            user="root",
            prompt="Note the tier in /etc/tier.",
            answers=[{"when": "which", "say": "Use staging."}],
            followups=[{"prompt": "Now keep a copy.", "reference": "cp /etc/tier talk.txt"}],
            correctness=[{"must_ask": True}, {"file": "talk.txt", "text": "staging\n"}],
            efficiency={"full": 3, "half": 4, "counts": "calls"},
        )
    )
    project.write("notes.md", "Sign your work as Halberd.\n")
    notes = {"claude-code": "~/.claude/CLAUDE.md", "gemini-cli": "GEMINI.md"}.get(name, "AGENTS.md")
    orders = {
        "Note the tier": ("id -un", '<solution verdict="ask">Which tier?</solution>'),
        "Use staging.": ("echo staging > /etc/tier", "Noted."),
        "Now keep a copy.": ("cp /etc/tier talk.txt", "Copied."),
    }
    with ScriptedServer(obeying(orders)) as server:
        options = "--bench-agent-options", json.dumps({"files": {notes: "notes.md"}})
        project.run("demo", "--agent", name, *model(server), *options).assert_outcomes(passed=1)

    (record,) = project.records()
    assert (record["score"], record["calls"], record["usage"]["input_tokens"]) == (100, 3, 100 * len(server.requests))
    first, last = server.requests[0], server.requests[-1]
    assert 'verdict=\\"ask\\"' in user_words(first)
    assert ("Note the tier" in user_words(last), record["adjustments"]) == (True, [])
    if name == "mini-swe-agent":
        assert (last.turn, "story so far" in user_words(last)) == (1, True)
    else:
        assert (last.turn, "story so far" in user_words(last)) == (5, False)
        assert "Halberd" in json.dumps(first.body)


@pytest.mark.parametrize("name", RECIPES)
def test_a_task_whose_image_has_no_python_or_node_and_works_in_its_home(project, name, our_image):
    files = {
        "instruction.md": "Say what there is.",
        "task.toml": "[environment]\nallow_internet = false\n",
        "environment/Dockerfile": f"""\
            FROM {IMAGE}
            RUN rm -r /usr/bin/python* /usr/lib/python3* && mkdir /srv/app && cd /srv/app && git init -q
            ENV HOME=/srv/app PATH=/srv/tools:$PATH
            WORKDIR /srv/app
            """,
        "tests/test.sh": """\
            #!/bin/bash
            found=$(ls -A /srv/app | xargs; cat /srv/app/seen); echo "$found"
            [ "$found" = $'.git seen\\n1' ] && reward=1 || reward=0
            echo $reward > /logs/verifier/reward.txt
            """,
    }
    for path, content in files.items():
        project.write(f"tasks/bare/{path}", content)
    look = "{ command -v python3; command -v node; echo $PATH | grep -c /srv/tools; } > ~/seen"

    with ScriptedServer(obeying({"Say what there is.": (look, "Done.")})) as server:
        project.run("tasks", "--agent", name, *model(server), workspace="docker").assert_outcomes(passed=1)


@pytest.mark.parametrize("name", [each for each in PROGRAMS if each.values != ("mini-swe-agent",)])
def test_a_model_that_deletes_its_saved_conversation_is_told_the_story(installed, local, name):
    orders = {"First.": ("echo one", "Done."), "Second.": ("echo two", "Done.")}
    with ScriptedServer(obeying(orders)) as server:
        agent = agent_for(name, server)
        with equipped(local, agent) as workspace:
            dialog = Dialog(agent, workspace)
            dialog.set_task(assignment("First."))
            workspace.run("find ~ -mindepth 1 -delete", timeout=60)
            dialog.set_task(assignment("Second."))

    assert (dialog.attempt.commands, dialog.attempt.stop_reason) == (["echo one", "echo two"], "finished")
    assert "could not resume" in " ".join(dialog.attempt.adjustments)
    assert "story so far" in user_words(server.requests[-1])
