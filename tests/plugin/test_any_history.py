"""Random histories of running, killing, editing, resuming, replaying, sharding and merging, in real processes.

Set TERMBENCH_HISTORIES to try more of them.
"""

import json
import os
import random
from dataclasses import dataclass

import pytest

from pytest_termbench.cli import main
from tests.support.project import scenario

NAMES = "abcd"
FLOOR = 80
STEPS = 9

# It gets `c` wrong, so a run is rightly green only if it never set out to do `c`.
AGENT = """
import os, signal
from pytest_termbench import Agent, Attempt, AttemptError, Call, Step

class Scripted(Agent):
    def work(self, assignment, workspace):
        name = assignment.key.scenario
        fault, _, at = os.environ["FAULT"].partition(" ")
        if at == name and fault == "error":
            raise AttemptError("server_error", "the server is down")
        if at == name:
            os.kill(os.getpid(), getattr(signal, fault))
        command = f"echo {'no' if name == 'c' else 'ok'} > {name}.txt"
        workspace.shell(command, timeout=60)
        return Attempt(steps=[Step(source="agent", calls=[Call(id="1", command=command)])], verdict="done")
"""


@dataclass
class Folder:
    name: str
    owed: frozenset
    """The scenario files that there were when it began, sound or not."""
    shard: int | None = None

    @property
    def clean_score(self):
        return 100 * len(self.owed - {"c"}) / len(self.owed)


class History:
    def __init__(self, project, monkeypatch, seed):
        self.project, self.monkeypatch, self.random = project, monkeypatch, random.Random(seed)
        self.folders, self.story = [], []
        project.pack(*NAMES)
        project.write("scripted.py", AGENT)

    def step(self):
        steps = [self.edit, self.edit, self.run, self.shard]
        if self.folders:
            steps += [self.resume, self.resume, self.resume, self.replay, self.replay, self.damage]
        self.random.choice(steps)()

    def edit(self):
        name = self.random.choice("cccab")
        path = self.project.path / f"demo/{name}.yaml"
        what = self.random.choice(["break", "delete", "mend", "mend", "reword"])
        self.story.append(f"{what} {name}")
        if what == "break":
            path.write_text("prompt: [")
        elif what == "delete":
            path.unlink(missing_ok=True)
        else:
            self.project.pack(scenario(name, prompt="Other words") if what == "reword" else name)

    def run(self, *options, shard=None):
        owed = frozenset(path.stem for path in self.project.path.glob("demo/?.yaml"))
        return self.begin(Folder(f"run{len(self.story)}", owed, shard), "--agent=scripted:Scripted", *options)

    def shard(self):
        first = self.run("--bench-shard=1/2", shard=1)
        if self.random.random() < 0.3:
            self.edit()
        shards = [each for each in (first, self.run("--bench-shard=2/2", shard=2)) if each in self.folders]
        if shards and self.random.random() < 0.3:
            self.damage(self.random.choice(shards))
        if shards:
            given = self.random.sample(shards, self.random.choice([1, len(shards), len(shards)]))
            merged = Folder(f"run{len(self.story)}", frozenset.union(*(each.owed for each in given)))
            self.story.append(f"merge {given} into {merged.name}")
            self.judge(merged, main(["merge", *(each.name for each in given), "--dir", merged.name]))

    def resume(self):
        folder = self.random.choice(self.folders[-3:])
        narrowing = self.random.choice([(), (), (), ("-k", "not c"), ("demo/d.yaml",)])
        self.pytest(folder, f"--bench-resume={folder.name}", *narrowing)

    def replay(self):
        stored = self.random.choice(self.folders[-3:])
        paths = self.random.choice([(), ("demo",)])
        self.begin(Folder(f"run{len(self.story)}", stored.owed, stored.shard), f"--bench-replay={stored.name}", *paths)

    def damage(self, folder=None):
        path = self.project.path / (folder or self.random.choice(self.folders[-3:])).name
        lines = (path / "results.jsonl").read_text().splitlines(keepends=True)
        failed = [line for line in lines if '"status":"fail"' in line]
        what = self.random.choice(["drop failures", "tear", "add a pass", "lose the summary"])
        self.story.append(f"{what} in {path.name}")
        if what == "drop failures":
            lines = [line for line in lines if line not in failed]
        elif what == "tear":
            lines = ["".join(lines)[:-20]]
        elif what == "add a pass":
            lines += [json.dumps(json.loads(line) | {"status": "pass", "score": 100}) + "\n" for line in failed[:1]]
        (path / "results.jsonl").write_text("".join(lines))
        (path / "summary.json").unlink(missing_ok=True)

    def begin(self, folder, *options):
        self.pytest(folder, f"--bench-dir={folder.name}", f"--bench-fail-under={FLOOR}", *options)
        return folder

    def pytest(self, folder, *options):
        fault = self.random.choice(["SIGKILL", "SIGTERM", "error", *["none"] * 4])
        fault += "" if fault == "none" else f" {self.random.choice('bccd')}"
        self.monkeypatch.setenv("FAULT", fault)
        self.story.append(f"pytest {' '.join(options)}, with the fault {fault}")
        self.judge(folder, self.project.run("--continue-on-collection-errors", *options).ret)

    def judge(self, folder, status):
        path = self.project.path / folder.name
        if (path / "run.json").exists() and folder not in self.folders:
            self.folders.append(folder)
        summary = self.project.summary(folder.name) if (path / "summary.json").exists() else None
        is_green = status == 0 or (summary and summary["gate"]["decision"] == "met")
        story = "\n".join(self.story)
        if is_green and folder.shard is None:  # A shard speaks only for its own part.
            assert folder.clean_score >= FLOOR, story
        if summary and summary["complete"] and folder.shard is None:
            assert summary["results"][0]["score"] == pytest.approx(folder.clean_score), story


@pytest.mark.heavy
@pytest.mark.parametrize("seed", range(int(os.environ.get("TERMBENCH_HISTORIES", 4))))
def test_no_history_ends_greener_than_a_clean_run(project, monkeypatch, seed):
    history = History(project, monkeypatch, seed)

    for _ in range(STEPS):
        history.step()

    assert history.folders
