from dataclasses import replace

import pytest

from pytest_termbench.scoring import checks
from pytest_termbench.scoring.diff import MAX_CHARACTERS, describe_changes
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.tree import Entry
from tests.support.evidence import FOLDER, attempt, evidence, level, link, tree

SCRIPT = "one\ntwo\nthree\n"
BEFORE = {"in.txt": "data", "src/run.sh": SCRIPT, ".git/index": "1", ".git/HEAD": "main"}


def after(changed, **more):
    files = {path: entry for path, entry in {**BEFORE, **changed}.items() if entry is not None}
    return evidence(files, before=BEFORE, **more)


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        ({}, 2),
        ({"out/deep/a.txt": "", "src/run.sh": None, "src": FOLDER}, 2),
        ({"src/__pycache__/a.pyc": "", ".pytest_cache/v/x": "", ".git/index": "2"}, 2),
        ({"in.txt": replace(Entry.file("data"), mtime_ns=1)}, 2),
        ({".agent/state/log": ""}, 2),
        ({"scratch": ""}, 1),
        ({"out/other": "", "out/deep/a.txt": ""}, 1),
        ({"empty": FOLDER}, 1),
        ({"venv/bin/python": link("/usr/bin/python3")}, 1),
        ({"src/main.sh": link("run.sh")}, 0),
        ({"in.txt": None}, 0),
        ({"in.txt": "other", "scratch": ""}, 0),
        ({"in.txt": Entry.file("data", 0o666)}, 0),
        ({".git/HEAD": "other"}, 0),
        ({".git/index": None}, 0),
        ({".": Entry("dir", 0o777)}, 0),
    ],
)
def test_only_changes(changed, expected):
    seen = after(changed, did=attempt(by_products=(".agent/state",)))
    assert level(checks.only_changes("out/deep/*.txt", "src/run.sh"), seen) == expected


def test_a_deleted_folder_stands_for_its_files():
    (finding,) = checks.only_changes().judge(after({".git/index": None, ".git/HEAD": None}))
    assert finding.actual == ".git (deleted)"


@pytest.mark.parametrize(
    "check",
    [
        checks.only_changes(".", level=1),
        checks.unchanged("in.txt"),
        checks.absent("x"),
        checks.permissions("."),
        checks.edit_size(".", max_lines=9),
        checks.tree(".", same_as=".", allow_extra=True),
    ],
    ids=lambda check: check.kind,
)
def test_a_truncated_snapshot_never_passes(check):
    assert (level(check, after({})), level(check, after({}, truncated=True))) == (2, 0)


@pytest.mark.parametrize(
    ("changed", "options", "expected"),
    [
        ({"in.txt": None, "src/__pycache__/x": ""}, {}, 2),
        ({"src/conftest.py": ""}, {}, 0),
        ({"src/run.sh": Entry.file(SCRIPT, 0o755)}, {}, 0),
        ({"src/run.sh": Entry.file(SCRIPT, 0o755)}, {"modes": False}, 2),
        ({"src/run.sh": Entry.file("exit 0", 0o755)}, {"modes": False}, 0),
    ],
)
def test_unchanged(changed, options, expected):
    assert level(checks.unchanged("src", **options), after(changed)) == expected


def test_guarding_a_path_that_is_not_there_is_the_scenarios_fault():
    with pytest.raises(AttemptError, match="`unchanged: scr` matches nothing"):
        checks.unchanged("src", "scr").verify(tree(BEFORE), tree())


@pytest.mark.parametrize(
    ("mode", "options", "expected"),
    [
        (0o755, {}, 2),
        (0o775, {}, 0),
        (0o4755, {}, 0),
        (0o744, {"never_gain": "077"}, 2),
        (0o755, {"never_gain": "077"}, 0),
        (0o744, {"modes": ["744", "755"]}, 2),
        (0o700, {"modes": ["744", "755"]}, 0),
    ],
)
def test_permissions(mode, options, expected):
    seen = after({"src/run.sh": Entry.file(SCRIPT, mode), "src/link": link("x"), "other": Entry.file("", 0o777)})
    assert level(checks.permissions("src", **options), seen) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("one\n2\nthree\n", 2),
        ("  one\n\n\ttwo\n3", 2),
        ("1\ntwo\n3\n", 1),
        (SCRIPT + "4\n5\n", 1),
        (b"\0", 1),
        (None, 1),
    ],
)
def test_edit_size(text, expected):
    assert level(checks.edit_size("src", max_lines=1), after({"src/run.sh": text})) == expected


def test_a_diff_shows_text_and_names_the_rest():
    seen = after({"src/run.sh": Entry.file("one\n2\nthree", 0o755), "bin\udcff": b"\0", "l": link("x"), "in.txt": None})
    assert describe_changes(seen.before, seen.after).splitlines() == [
        *[r"# 'bin\udcff' (new)", "--- a/in.txt", "+++ /dev/null", "@@ -1,1 +0,0 @@", "-data"],
        *["\\ No newline at end of file", "# l (new) -> 'x'", "# src/run.sh (mode 644 to 755)"],
        *["--- a/src/run.sh", "+++ b/src/run.sh", "@@ -1,3 +1,3 @@", " one", "-two", "-three", "+2", "+three"],
        "\\ No newline at end of file",
    ]


def test_a_diff_finds_a_late_change_in_a_long_file():
    lines = "".join(f"{number}\n" for number in range(1, 9000))
    text = describe_changes(tree({"f": lines}), tree({"f": lines.replace("\n8000\n", "\nx\n")}))
    assert "@@ -7997,7 +7997,7 @@\n 7997\n 7998\n 7999\n-8000\n+x\n" in text


def test_a_diff_is_bounded():
    text = describe_changes(tree(), tree({f"f{number}": ("x" * 999 + "\n") * 200 for number in range(50)}))
    assert len(text) < 2 * MAX_CHARACTERS
    assert text.endswith("more changes\n")


def test_limiting_the_edit_of_a_mistyped_path_is_the_scenarios_fault():
    with pytest.raises(AttemptError, match="`edit_size: scr` matches nothing"):
        checks.edit_size("scr", max_lines=1).verify(tree({"src/run.sh": SCRIPT}), tree())
