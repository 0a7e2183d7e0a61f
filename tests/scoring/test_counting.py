import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_termbench.scoring.commands.parser import count_commands

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)

COUNTS = [
    ("", 0),
    ("# only a comment", 0),
    ("set -euo pipefail; cd /workspace; x=1; export Y=2; true", 0),
    ("sort a | uniq -c; echo done", 3),
    ('for f in *; do mv "$f" "$(basename "$f" .x)"; done', 2),
    ('while IFS= read -r line; do\n  echo "$line"\ndone < in', 2),
    ("if [ -f a ]; then rm a; else touch a; fi", 3),
    ("test -f a && rm a || touch a", 3),
    ("case $x in a) ls ;; *) pwd ;; esac", 2),
    ("awk '\n{ a; b }\nEND { c | d }\n' f", 1),
    ("python3 - <<'END'\nimport os; os.x()\nprint(1)\nEND", 1),
    ("python3 -c 'a; b'", 1),
    ("cat <<END > f; ls\na; b\nEND", 2),
    ("cat <<A <<B\na\nA\nb\nB", 1),
    ("bash -c 'a; b'", 2),
    ("eval 'a; b'", 2),
    ("bash <<END\na\nb\nEND", 2),
    ("sudo a", 1),
    ("bash script.sh", 1),
    ("find . -exec a {} +", 1),
    ("find . -exec sh -c 'a; b' _ {} \\;", 3),
    ("diff <(sort a) <(sort b)", 3),
    ("a \\\n  --long \\\n  --option", 1),
    ("a | b | c\nd > f\ne", 5),
    ("a | b | c\nd x 2>&1 | e\nf && g > h", 7),
    ("to=flat/${stem}_$number.${name##*.}; mv $a $to", 1),
    ('bash -c "echo $(date "+%s")"; eval "$(ssh-agent)"', 4),
    ("echo {é..😀} $((1 + 2))", 1),
]


@pytest.mark.parametrize(("script", "count"), COUNTS)
def test_counts(script, count):
    assert count_commands([script]) == count


SIMPLE = st.sampled_from(
    [
        *["ls", "sort -u 'a b'", 'echo "x; y | z"', "grep -c '#' f > out", "tr a b < in", "make 2>&1", "wc -l >> log"],
        *[
            "awk '{ a;\nb }' f",
            "A=1 env",
            "echo é ${x%.*} $#",
            "sed -n '1,5p' ./f",
            "[ -f x ]",
            "head -n 20 2>/dev/null",
        ],
    ]
).map(lambda text: ([text], 1))
_JOINTS = {";": ["; ", "\n", "\n\n", " # a; b\n"], "|": [" | ", " |\n  ", " \\\n | "], "&&": [" && ", " &&\n"]}
_FORMS = [
    ["{ ", ";", "}"],
    ["( ", ";", ")"],
    ["for i in 1 2; do ", ";", "done"],
    ["if true; then ", ";", "fi"],
]


def _compound(inner):
    joined = st.tuples(inner, st.sampled_from(sorted(_JOINTS)), inner).map(
        lambda parts: ([*parts[0][0], parts[1], *parts[2][0]], parts[0][1] + parts[2][1])
    )
    nested = st.tuples(st.sampled_from(_FORMS), inner).map(
        lambda parts: ([parts[0][0], *parts[1][0], *parts[0][1:]], parts[1][1])
    )
    return joined | nested


@seeded
@given(st.recursive(SIMPLE, _compound, max_leaves=10), st.randoms(use_true_random=False))
def test_layout_and_wrapping_do_not_change_the_count(program, random):
    tokens, count = program
    script = "".join(random.choice(_JOINTS.get(token, [token])) for token in tokens)
    assert count_commands([script]) == count
    assert count_commands([f"bash -c {shlex.quote(script)}"]) == count
    assert count_commands([f"bash <<'END'\n{script}\nEND\n"]) == count
    assert count_commands([f"cat <<'END'\n{script}\nEND\n"]) == 1


PIECES = [
    *"'\"`\\\n;|&(){}<>#$ \0\ud800😀",
    "<<E",
    "\nE\n",
    "$(",
    "bash -c ",
    "eval ",
    "sh",
    "cat ",
    "find -exec ",
    "env -S",
]


@seeded
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_any_text_has_a_count(script):
    assert 0 <= count_commands([script]) <= len(script)


@pytest.mark.parametrize(
    ("script", "least"),
    [
        ("a && " * 3000 + "a", 3001),
        ("echo " + "$(a " * 1500 + ")" * 1500, 1501),
        ("sudo " * 3000 + "a", 1),
        ("eval $(" * 40 + "a" + ")" * 40, 41),
        ("eval " * 500 + "a", 1),
        ("echo 'sh f' > f; sh f", 2),
        ("cat " + "<<E " * 400 + "\n" + "E\n" * 400, 1),
    ],
    ids=["chain", "substitutions", "wrappers", "nested evals", "evals", "runs itself", "here-documents"],
)
def test_extremes_end(script, least):
    assert count_commands([script]) >= least
