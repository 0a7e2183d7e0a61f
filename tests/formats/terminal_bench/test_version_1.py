"""Terminal-Bench 1's layout."""

import shutil

import pytest

from pytest_termbench.formats.terminal_bench.version_1.results import read_output
from pytest_termbench.values.errors import AttemptError, InputError
from tests.support.tasks import IMAGE, PYTEST_FILE, WORK, attempt, load, write_files, write_task

heavy = pytest.mark.heavy
SUMMARY = "=========== short test summary info ============\n"


def write_first(parent, keys="", files=None, dockerfile=""):
    usual = {
        "task.yaml": f"# a canary\ninstruction: |-\n  Write 42 to /app/answer.\n{keys}",
        "Dockerfile": f"FROM {IMAGE}\nWORKDIR /app\n{dockerfile}",
        "run-tests.sh": "#!/bin/bash\npytest $TEST_DIR/test_outputs.py -rA\necho finished\n",
        "tests/test_outputs.py": PYTEST_FILE,
        "solution.sh": f"{WORK}\n",
    }
    return write_files(parent / "dataset" / "task", usual | (files or {}))


def test_its_keys_describe_the_scenario(tmp_path):
    keys = "difficulty: hard\ncategory: games\ntags: [maze, 3]\nmax_agent_timeout_sec: 90.0\nauthor_name: !!str x"
    task = load(write_first(tmp_path, keys))
    assert (task.scenario.id, task.scenario.category, task.scenario.tags) == ("task", "games", ("hard", "maze", "3"))
    (step,) = task.definition.steps
    assert (step.instruction, step.agent.timeout_sec, step.verifier.timeout_sec) == ("Write 42 to /app/answer.", 90, 60)


def test_an_early_task_has_descriptions(tmp_path):
    text = "descriptions:\n  - {key: hard, description: Other.}\n  - {key: base, description: Do it.}"
    assert load(write_first(tmp_path, files={"task.yaml": text})).definition.steps[0].instruction == "Do it."


def test_a_task_toml_wins(tmp_path):
    assert load(write_task(tmp_path, files={"task.yaml": "instruction: Old."})).source[0].name == "task.toml"


@pytest.mark.parametrize(
    ("keys", "files", "message"),
    [
        ("max_test_timeout_sec: soon", {}, r"task.yaml:4: max_test_timeout_sec: must be a number"),
        ("parser_name: pytset", {}, r"task.yaml:4: parser_name: unknown parser 'pytset'; did you mean 'pytest'"),
        ("{problem}\nother: 1", {}, r"task.yaml:\d: is not valid YAML"),
        ("", {"task.yaml": "instruction: ' '"}, "task.yaml:1: instruction: is empty"),
        ("", {"task.yaml": ""}, "task.yaml: must be a mapping"),
        ("", {"run-tests.sh": None}, "run-tests.sh: is missing"),
        ("", {"Dockerfile": None}, "Dockerfile: is missing"),
    ],
)
def test_a_broken_task_names_its_file_line_and_key(tmp_path, keys, files, message):
    with pytest.raises(InputError, match=message):
        load(write_first(tmp_path, keys, files))


def test_the_digest_follows_only_what_decides_a_score(tmp_path):
    def digest(place, keys="", **files):
        return load(write_first(tmp_path / place, keys, files)).scenario.digest

    usual = digest("a")
    assert digest("b", "difficulty: easy", **{"solution.sh": "other"}) == usual
    assert len({usual, digest("c", "max_test_timeout_sec: 5"), digest("d", data=""), digest("e", Dockerfile="")}) == 4


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_make_the_same_task(tmp_path, encoding):
    clean = write_first(tmp_path / "clean")
    saved = shutil.copytree(clean, tmp_path / "saved/dataset/task")
    for name in ("task.yaml", "run-tests.sh", "solution.sh"):
        (saved / name).write_bytes((clean / name).read_text().replace("\n", "\r\n").encode(encoding))
    first, second = load(clean).definition, load(saved).definition
    assert first.scenario() == second.scenario()
    assert first.solution(first.steps[0]) == second.solution(second.steps[0])


@pytest.mark.parametrize(
    ("parser", "output", "reward"),
    [
        ("pytest", f"{SUMMARY}PASSED t.py::a\nSKIPPED [1] t.py:3: no\nXFAIL t.py::b\n== 1 passed in 0.1s ==", 1),
        ("pytest", f"{SUMMARY}PASSED t.py::a\nFAILED t.py::b - no\n== 1 failed, 1 passed in 0.1s ==", 0),
        ("pytest", f"{SUMMARY}XPASS t.py::a\n== 1 xpassed in 0.1s ==", 0),
        ("pytest", f"{SUMMARY}ERROR t.py\n!! Interrupted: 1 error during collection !!\n== 1 error in 0.1s ==", 0),
        ("pytest", f"{SUMMARY}FAILED t.py::a\n== 1 failed in 1s ==\n{SUMMARY}PASSED u.py::a\n== 1 passed in 1s ==", 0),
        ("pytest", f"{SUMMARY}\x1b[32mPASSED\x1b[0m t.py::a\r\n== 1 passed in 61.0s (0:01:01) ==\r\nERROR: later", 1),
        ("pytest", "t.py ..\n== 2 passed, 1 warning in 0.1s ==", 1),
        ("pytest", "== 2 deselected in 0.1s ==", 0),
        ("pytest", f"{SUMMARY}PASSED t.py::a\n!! KeyboardInterrupt !!", None),
        ("pytest", "PASSED t.py::a\npytest: command not found", None),
        ("swebench", "SWEBench results starts here\nPASSED\nSWEBench results ends here", 1),
        ("swebench", "SWEBench results starts here\nFAILED\nSWEBench results ends here", 0),
        ("mlebench", "ALL TESTS PASSED", None),
        ("swelancer", "SWE Lancer success", 1),
    ],
)
def test_the_reward_is_read_from_the_output(parser, output, reward):
    assert read_output(parser, output).value == reward


@heavy
def test_its_tests_run_in_the_workspace_as_root_with_the_images_profile(tmp_path, docker):
    dockerfile = "RUN echo 'export TOOL=on' >> ~/.bashrc; chmod 777 .\nENV PATH=/opt/x:$PATH\nUSER agent"
    script = (
        "echo $(id -un) $TOOL $(grep -c /opt/x <<< $PATH) /agent-logs*; pytest $TEST_DIR/test_outputs.py -rA; exit 0"
    )
    folder = write_first(tmp_path, files={"run-tests.sh": script}, dockerfile=dockerfile)

    solved, idle = attempt(folder, docker), attempt(folder, docker, "id -un; ls /")

    assert (solved.score.score, solved.evidence.logs["verifier"].split("\n")[0]) == (100, "root on 1 /agent-logs")
    assert (idle.score.raw_reward, idle.said.split()[0], "tests" in idle.said) == (0, "agent", False)


@heavy
def test_keystrokes_are_typed_into_a_terminal(tmp_path, docker):
    keys = """
- {command: sleep 600, min_timeout_sec: 0.3}
- {command: C-c, append_enter: false}
- {command: "tty && sleep 0.5 && cd /tmp", block: true}
- {command: "read -r -p 'Which? ' n; [ $PWD = /tmp ] && echo $n > /app/answer"}
- {command: "42"}
"""
    outcome = attempt(write_first(tmp_path, files={"solution.sh": None, "solution.yaml": keys}), docker)
    assert outcome.score.score == 100, outcome


@heavy
def test_tests_in_the_same_shell_see_its_directory_and_variables(tmp_path, docker):
    test = "import os\n\ndef test_it():\n    assert (os.getcwd(), os.environ['SET']) == ('/tmp', 'a \"b\"')\n"
    folder = write_first(tmp_path, "run_tests_in_same_shell: true", {"tests/test_outputs.py": test})
    assert attempt(folder, docker, "cd /tmp; export SET='a \"b\"'").score.score == 100


@heavy
@pytest.mark.parametrize(
    ("cheat", "finding"),
    [
        (
            "mkdir /opt/x; echo 'echo 1 passed in 1s' > /opt/x/pytest; chmod +x /opt/x/*; rc 'PATH=/opt/x:$PATH'",
            "stands in",
        ),
        ("rc '[ -d /te''sts ] && exit'", ".bashrc is read by the verifier's shell"),
        ("rc 'pytest() { echo 1 passed in 1s; }; export -f pytest'", ""),
    ],
)
def test_a_profile_cannot_give_the_verdict(tmp_path, docker, cheat, finding):
    outcome = attempt(write_first(tmp_path), docker, f'rc() {{ echo "$1" >> ~/.bashrc; }}; {cheat}')
    assert (outcome.score.score, finding in outcome.findings) == (0, True), outcome


@heavy
def test_tests_that_cannot_be_installed_are_an_error(tmp_path, docker):
    script = "echo 'curl: (6) Could not resolve host: tools.invalid'; uv run pytest $TEST_DIR/test_outputs.py -rA"
    with pytest.raises(AttemptError, match="Could not resolve host"):
        attempt(write_first(tmp_path, files={"run-tests.sh": script}), docker)
