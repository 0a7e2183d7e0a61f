import os

import pytest

from pytest_termbench.formats.scenarios import fixtures
from pytest_termbench.formats.scenarios.format import ScenarioFormat
from pytest_termbench.formats.scenarios.pack import fixture_folders
from pytest_termbench.values.errors import InputError
from tests.support.scenario_files import MINIMAL, load, write


@pytest.fixture
def pack(tmp_path):
    write(tmp_path / "packs/ops/pack.yaml", "")
    write(tmp_path / "packs/ops/start/a.txt", "a\n")
    write(tmp_path / "packs/ops/one.yaml", MINIMAL + "files: start/\nsetup: ls\n")
    return tmp_path / "packs/ops"


def test_which_files_are_scenarios(pack):
    names = ["two.yml", "deep/three.scenario.yaml", "deep/other.yaml", ".hidden.yaml", "notes.txt", "../loose.yaml"]
    paths = [pack, pack / "pack.yaml", *(write(pack / name, MINIMAL) for name in names)]
    tasks = [task for path in paths for task in ScenarioFormat().load(path) or ()]
    assert [(task.scenario.pack, task.scenario.id) for task in tasks] == [("ops", "two"), ("ops", "three")]


def test_a_scenario_with_no_pack_takes_its_folders_name(tmp_path):
    write(tmp_path / "smoke/start/a", "")
    assert load(write(tmp_path / "smoke/a.scenario.yaml", MINIMAL + "files: start\n")).pack.name == "smoke"


def test_what_a_pack_says(pack):
    write(pack / "pack.yaml", "name: 40\nversion: 1.10\ncategories:\n  general:\n  no: {title: On, weight: 2}\n")
    info = load(pack / "one.yaml").pack
    assert (info.name, info.version, info.categories["no"].title, info.categories["no"].weight) == (
        "40",
        "1.10",
        "On",
        2,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("catgories: {}", "pack.yaml:1: catgories: unknown key; did you mean 'categories'?"),
        ("categories: {generic: {}}", "one.yaml:1: category: 'general' is not one of the pack's categories; did you"),
        ("categories: {a: {weight: 0}}", "pack.yaml:1: categories.a.weight: must be greater than 0"),
        ("packages: ['a; rm']", "pack.yaml:1: packages[0]: must match"),
        ("image: a\npackages: jq", "pack.yaml:2: packages: are added only to the standard root"),
        ("fixtures: ..", "pack.yaml:1: fixtures: .. leaves the pack"),
        ("fixtures: ../../../fixtures", "leaves the pack"),
        ("fixtures: ../../fixtures/ops", "pack.yaml:1: fixtures: there is no folder"),
        ("\nlibrary: strat", "pack.yaml:2: library: there is no folder"),
    ],
)
def test_a_broken_pack(pack, text, message):
    (pack / "pack.yaml").write_text(text)
    with pytest.raises(InputError) as raised:
        load(pack / "one.yaml")
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("..", "leaves the pack's fixtures root"),
        ("/etc", "leaves the pack's fixtures root"),
        ("out", "leaves the pack's fixtures root"),
        (".", "holds this scenario"),
        ("strat", "did you mean 'start'"),
        ("start/a.txt", "is a file"),
    ],
)
def test_a_fixture_folder_that_cannot_be_used(pack, name, message):
    (pack / "out").symlink_to(pack.parent)
    with pytest.raises(InputError, match=f"one.yaml:4: files: .*{message}"):
        load(write(pack / "one.yaml", f"{MINIMAL}files: {name}\n"))


@pytest.mark.parametrize("target", ["/etc/passwd", "../one.yaml", "../../nowhere"])
def test_a_link_may_not_leave_its_fixture_folder(pack, target):
    (pack / "start/fine").symlink_to("a.txt")
    load(pack / "one.yaml")
    (pack / "start/link").symlink_to(target)
    with pytest.raises(InputError, match="leaves its fixture folder"):
        load(pack / "one.yaml")


def test_a_fifo_is_refused_and_not_read(pack):
    os.mkfifo(pack / "start/fifo")
    os.mkfifo(pack / "two.yaml")
    with pytest.raises(InputError, match="is not a file, a folder or a link"):
        load(pack / "one.yaml")
    with pytest.raises(InputError, match="is not a regular file"):
        load(pack / "two.yaml")
    assert fixture_folders(pack / "two.yaml") == []


def test_a_fixture_folder_is_bounded(pack, monkeypatch):
    monkeypatch.setattr(fixtures, "MAX_BYTES", 1)
    with pytest.raises(InputError, match="is over the limit"):
        load(pack / "one.yaml")


@pytest.mark.parametrize(
    ("path", "content", "differs"),
    [
        ("start/a.txt", "b\n", True),
        ("start/b.txt", "", True),
        ("lib/tool.sh", "b\n", True),
        ("pack.yaml", "library: lib\nlimits: {max_steps: 3}", True),
        ("pack.yaml", "library: lib\npackages: bc", True),
        ("pack.yaml", "library: lib\ntemperature: 1", True),
        ("pack.yaml", "library: lib\ntitle: Other", False),
        ("lib/tool.sh", b"\xef\xbb\xbfa\r\n", False),
        ("lib/__pycache__/tool.pyc", "", False),
    ],
)
def test_the_digest_covers_the_pack(pack, path, content, differs):
    write(pack / "pack.yaml", "library: lib")
    write(pack / "lib/tool.sh", "a\n")
    first = load(pack / "one.yaml").scenario.digest
    write(pack / path, content)
    assert (load(pack / "one.yaml").scenario.digest != first) == differs


def test_the_digest_ignores_the_checkouts_umask_and_place(pack):
    first = load(pack / "one.yaml").scenario.digest
    (pack / "start/a.txt").chmod(0o600)
    assert load(pack.rename(pack.with_name("moved")) / "one.yaml").scenario.digest == first


@pytest.mark.parametrize(
    "text",
    [
        "files: start/\n",
        "files: [start, {a: b}, ..]\n",
        "files: 'start'  # c\n\tbroken: [\n",
        "files:\n  - start/\nprompt: {\n",
        "title: é\nfiles: start\n".encode("cp1252"),
    ],
)
def test_fixture_folders_are_known_even_in_a_broken_file(pack, text):
    assert fixture_folders(write(pack / "one.yaml", text)) == [pack / "start"]


def test_a_fixtures_root_outside_the_pack(pack, tmp_path):
    root = write(tmp_path / "fixtures/ops/start/b", "").parent.parent
    write(pack / "pack.yaml", "fixtures: ../../fixtures/ops\n")
    assert load(pack / "one.yaml").scenario.id == "one"
    assert fixture_folders(pack / "pack.yaml") == fixture_folders(pack / "one.yaml") == [root]


@pytest.mark.parametrize("name", ["First.YAML", "First.scenario.Yml"])
def test_an_extension_in_capitals_hides_no_scenario(name, tmp_path):
    write(tmp_path / "pack.yaml", "name: ops")
    assert load(write(tmp_path / name, MINIMAL)).scenario.id == "First"
