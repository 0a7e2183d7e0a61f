"""Evidence written out by hand, for testing pure checks."""

from pytest_termbench.scoring.globs import parents
from pytest_termbench.values.attempt import Attempt, Call, Step
from pytest_termbench.values.evidence import Evidence
from pytest_termbench.values.tree import ROOT, Entry, Tree

FOLDER = Entry("dir", 0o755)


def link(target):
    return Entry("link", 0o777, target=target)


def tree(files=None, *, truncated=False):
    entries = {ROOT: FOLDER}
    for path, content in (files or {}).items():
        entries[path] = content if isinstance(content, Entry) else Entry.file(content)
        for parent in parents(path):
            entries.setdefault(parent, FOLDER)
    return Tree(entries, truncated)


def attempt(*commands, message="", printed="", **fields):
    calls = tuple(Call(id=str(index), command=command, stderr=printed) for index, command in enumerate(commands))
    steps = (Step(source="agent", calls=calls), Step(source="agent", text=message))
    return Attempt(steps=steps, **{"verdict": "done", **fields})


def evidence(after=None, *, before=None, expected=None, did=None, truncated=False, probes=None):
    return Evidence(
        prompt="",
        attempt=did or attempt(),
        before=tree(before),
        after=tree(after, truncated=truncated),
        expected=tree(expected),
        probes=probes or {},
    )


def level(check, seen):
    """2 if the check holds."""
    return min((check.level_of(finding) for finding in check.judge(seen)), default=2)
