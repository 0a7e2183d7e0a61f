import codecs
import shutil
from types import SimpleNamespace

import pytest

from pytest_termbench.formats.terminal_bench.folders import read_folder
from pytest_termbench.formats.terminal_bench.format import TerminalBenchFormat
from pytest_termbench.values.errors import AttemptError, InputError, InputWarning
from tests.support.tasks import attempt, load, write_task

NO_ENGINE = SimpleNamespace(name="plain")


def test_metadata_describes_the_scenario(tmp_path):
    toml = """[task]
name = "org/other-name"
keywords = ["regex", "logs"]
[metadata]
category = "data-processing"
difficulty = "hard"
tags = ["regex", 3, {a = 1}]
anything = "goes"
[agent]
timeout_sec = 900
"""
    task = load(write_task(tmp_path, toml))
    assert (task.pack.name, task.pack.total) == ("dataset", "flat")
    assert (task.scenario.id, task.scenario.title) == ("task", "org/other-name")
    assert (task.scenario.category, task.scenario.expected_seconds) == ("data-processing", 900)
    assert task.scenario.tags == ("hard", "regex", "3", "logs")


def test_other_folders_and_files_are_not_ours(tmp_path):
    (tmp_path / "instruction.md").write_text("Read me")
    assert TerminalBenchFormat().load(tmp_path) is None
    assert TerminalBenchFormat().load(tmp_path / "instruction.md") is None


@pytest.mark.parametrize("name", ["task.toml", "instruction.md", "tests/test.sh"])
def test_a_missing_file_is_named(tmp_path, name):
    with pytest.raises(InputError, match=f"{name}: is missing"):
        load(write_task(tmp_path, files={name: None}))


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("", r"task.toml: environment.docker_image: is not set"),
        ("version = '1.0'\n[agent\n", r"task.toml:2: is not valid TOML"),
        ("[agent]\n\ntimeout_sec = 'soon'", r"task.toml:3: agent.timeout_sec: "),
        ("[agent]\ntimeout_sec = -1", r"task.toml:2: agent.timeout_sec: .*greater than 0"),
        ("[agent]\ntimeout_sec = true", r"task.toml:2: agent.timeout_sec: "),
        ("[verifier]\ntimeout_sec = nan", r"task.toml:2: verifier.timeout_sec: "),
        ("[environment]\nmemory = '2GB'", r"task.toml:2: environment.memory: '2GB' is not a size"),
        ("[environment]\nmemory = '2G'\nmemory_mb = 2000", r"task.toml:1: environment: memory is 2048 MB but"),
        ("[environment]\nnetwork_mode = 'off'", r"task.toml:2: environment.network_mode: .*no-network"),
        ("\n[environment.healthcheck]\nretries = 1", r"task.toml:2: environment.healthcheck.command: "),
        ("[agent]\nallowed_hosts = ['a.test']", r'task.toml:1: agent: allowed_hosts needs network_mode = "allowlist"'),
        ("[[environment.mcp_servers]]\nname = 'x'", r"task.toml:1: environment.mcp_servers\[0\]: .* needs `url`"),
        ("agent = 3", r"task.toml:1: agent: "),
    ],
)
def test_a_broken_task_names_its_file_line_and_key(tmp_path, toml, message):
    with pytest.raises(InputError, match=message):
        load(write_task(tmp_path, files={"task.toml": toml}))


def test_a_mistyped_key_is_a_warning(tmp_path):
    with pytest.warns(InputWarning, match=r"task.toml:2: agent.timeout_secs: .*did you mean 'timeout_sec'"):
        assert load(write_task(tmp_path, "[agent]\ntimeout_secs = 5")).definition.config.agent.timeout_sec is None


def test_a_size_with_no_unit_is_a_warning(tmp_path):
    with pytest.warns(InputWarning, match=r"environment.memory: 2048 has no unit"):
        assert load(write_task(tmp_path, environment="memory = 2048")).definition.config.environment.memory is None


def test_leading_canaries_are_kept_from_the_agent(tmp_path):
    text = "<!-- a CANARY -->\n# canary GUID 1\n\n# Title\nFeed the canary.\n# canary\n"
    (step,) = load(write_task(tmp_path, files={"instruction.md": text})).definition.steps
    assert step.instruction == text.split("\n\n")[1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_saved_on_windows_make_the_same_task(tmp_path, encoding):
    clean = write_task(tmp_path / "clean", "[agent]\ntimeout_sec = 5")
    saved = shutil.copytree(clean, tmp_path / "saved/dataset/task")
    for path in filter(lambda path: path.is_file(), saved.rglob("*")):
        path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    assert load(saved).scenario == load(clean).scenario
    assert read_folder(saved, "solution") == read_folder(clean, "solution")


def test_data_keeps_its_bytes(tmp_path):
    files = {
        "tests/expected.csv": codecs.BOM_UTF8 + b"a,b\r\n1,2\r\n",
        "tests/blob": b"\xff\xfe\x00\r\n",
        "tests/makes-crlf.sh": b"#!/bin/bash\ncat <<END\ndos\r\nEND\n",
    }
    tree = read_folder(write_task(tmp_path, files=files), "tests")
    assert {name: tree.entries[name.removeprefix("tests/")].data for name in files} == files


def test_the_digest_follows_only_what_decides_a_score(tmp_path):
    def digest(place, toml="", **files):
        return load(write_task(tmp_path / place, toml, files)).scenario.digest

    usual = digest("a")
    assert digest("b", "[metadata]\nauthor_name = 'x'", **{"README.md": "x", "tests/__pycache__/x.pyc": "x"}) == usual
    changed = [
        digest("c", "[agent]\ntimeout_sec = 5"),
        digest("d", **{"tests/x": ""}),
        digest("e", **{"environment/x": ""}),
    ]
    assert len({usual, *changed}) == 4


def test_harborignore_filters_the_tests(tmp_path):
    files = {".harborignore": "*.log\nbig/\n", "tests/.harborignore": "!keep.log\n"}
    files |= dict.fromkeys(["tests/a.log", "tests/keep.log", "tests/big/x"], "")
    assert set(read_folder(write_task(tmp_path, files=files), "tests").entries) == {".", "keep.log", "test.sh"}


def test_a_link_never_brings_a_file_from_outside_the_task(tmp_path):
    (tmp_path / "private").write_text("not the task's")
    folder = write_task(tmp_path, files={"environment/data": "shared"})
    for name, target in {"out": tmp_path / "private", "in": "../environment/data", "loop": "."}.items():
        (folder / "tests" / name).symlink_to(target)
    entries = read_folder(folder, "tests").entries
    assert (entries["out"].kind, entries["loop"].kind, entries["in"].data) == ("link", "link", b"shared")


@pytest.mark.parametrize(
    ("task", "feature"),
    [
        ({"environment": "os = 'Windows'"}, "Windows"),
        ({"environment": "tpu = {type = 'v4', topology = '2x2'}"}, "TPUs"),
        ({"environment": "gpus = 1"}, "cannot give GPUs"),
        ({"toml": "[agent]\nnetwork_mode = 'allowlist'"}, "cannot give a network allow-list"),
        ({"toml": "[verifier]\nnetwork_mode = 'public'"}, "a network that changes between phases"),
        ({"files": {"environment/docker-compose.yaml": "services: {db: {image: x}}"}}, "cannot give a Compose project"),
    ],
)
def test_what_is_unsupported_is_refused_by_name_for_that_task(tmp_path, task, feature):
    with pytest.raises(AttemptError, match=feature) as refusal:
        attempt(write_task(tmp_path, **task), NO_ENGINE)
    assert (refusal.value.stop_reason, refusal.value.fatal) == ("unsupported", False)


def test_the_local_back_end_is_refused(tmp_path):
    with pytest.raises(AttemptError, match="local back end"):
        attempt(write_task(tmp_path), SimpleNamespace(name="local"))


@pytest.mark.parametrize("table", ["environment", "verifier", "solution"])
def test_a_host_variable_needs_the_users_word(tmp_path, monkeypatch, table):
    monkeypatch.setenv("HOST_SECRET", "hush")
    folder = write_task(tmp_path, environment=f"[{table}.env]\nTOKEN = '${{HOST_SECRET}}'")
    with pytest.raises(AttemptError, match=f"{table}.env.TOKEN .* --bench-allow-env HOST_SECRET"):
        attempt(folder, NO_ENGINE)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("```toml\n[agent]\n```", "task.toml:1: a Markdown fence"),
        ("[agent]\nuser =\xa0'me'", "task.toml:2: .*no-break"),
    ],
)
def test_what_pasting_brings_along_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(write_task(tmp_path, text))
