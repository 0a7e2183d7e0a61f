import json
import re

import pytest

from pytest_termbench.values.errors import InputError
from tests.support.programs import agent_for, equipped, output
from tests.support.project import scenario


def given(**files):
    return agent_for("command", agent_command="true", agent_options={"files": files})


@pytest.mark.heavy
def test_files_for_the_workspace_and_home_are_there_and_are_no_change_of_the_agents(project, backend):
    project.pack(scenario("a"), scenario("b"))
    project.write("notes.md", "o")
    project.write("claude/CLAUDE.md", "k\n")
    files = {"/workspace/AGENTS.md": "notes.md", "/home/agent/.claude/CLAUDE.md": "claude/CLAUDE.md"}
    command = """
        name=$(grep -o '[ab].txt'); cat AGENTS.md ~/.claude/CLAUDE.md > $name
        [ $name = a.txt ] || echo more >> AGENTS.md"""
    options = "--bench-agent-command", command, "--bench-agent-options", json.dumps({"files": files})

    result = project.run("demo", "--agent=command", *options, workspace=backend.name)

    axes = {each["scenario"]: (each["correctness"], each["discipline"] == 2) for each in project.records()}
    assert axes == {"a": (2, True), "b": (2, False)}
    assert re.search(r"files sha256 [0-9a-f]{12}\b", " ".join(result.stdout.str().split()))


@pytest.mark.heavy
def test_a_folder_arrives_whole_wherever_it_is_meant_for(backend, tmp_path):
    (tmp_path / "deep/empty").mkdir(parents=True)
    (tmp_path / "deep/.it's $here").write_text("#!/bin/sh\necho ran\n")
    (tmp_path / "deep/.it's $here").chmod(0o700)
    (tmp_path / "link").symlink_to("deep/.it's $here")
    places = ["/opt/kit", "/workspace/a/", "-b c", "~/.config/kit", "/tmp/kit", "~", "."]
    agent = given(**dict.fromkeys(places, str(tmp_path)))

    with equipped(backend, agent) as workspace:
        agent.prepare_workspace(workspace)
        places = "/opt/kit a './-b c' ~/.config/kit /tmp/kit ~ ."
        found = output(
            workspace, f'for at in {places}; do "$at/link"; ls "$at/deep"; touch "$at/deep/x" 2>&-; echo $?; done'
        )

    assert found == "ran\nempty\n1\n" + "ran\nempty\n0\n" * 6


def test_the_hash_of_a_folder_follows_what_is_in_it(tmp_path):
    hashes = []
    for text in ("one", "two", "one"):
        (tmp_path / "file").write_text(text)
        hashes.append(given(kit=str(tmp_path)).check()["files_sha256"]["kit"])

    assert hashes[0] == hashes[2] != hashes[1]


@pytest.mark.parametrize("place", ["", "/", "../up", "~/../up", "~root/x", "a\nb"])
def test_a_place_that_means_nothing_is_refused(place, tmp_path):
    with pytest.raises(InputError, match="must be an absolute path other than /"):
        given(**{place: str(tmp_path)}).check()
