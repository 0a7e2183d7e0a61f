"""A user's project in a temporary folder, driven through real pytest processes."""

import json
import subprocess
import sys
import textwrap
import time

import yaml

from pytest_termbench.agents.scripted_server import solution


def scenario(name, **changes):
    """A one-shot scenario that asks for a file called `name`."""
    return {
        "id": name,
        "mode": "oneshot",
        "prompt": f"Write ok to {name}.txt",
        "files": {"input.txt": "keep\n"},
        "correctness": [{"file": f"{name}.txt", "text": "ok\n"}],
        "discipline": [{"only_changes": [f"{name}.txt"]}],
        "efficiency": {"full": 2, "half": 4},
        "reference": [f"echo ok > {name}.txt"],
    } | changes


def wanted(request):
    return request.prompt.split("Write ok to ")[1].split(".txt")[0]


def right(request):
    return solution(f"echo ok > {wanted(request)}.txt")


def wrong(request):
    return solution(f"echo no > {wanted(request)}.txt")


def wait_until(condition, what, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)


class Project:
    def __init__(self, pytester, monkeypatch):
        self.pytester = pytester
        self.path = pytester.path
        self._started = []
        # Only the plugins that a test names are loaded: each costs start-up time.
        monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text) if isinstance(text, str) else yaml.safe_dump(text, sort_keys=False))
        return path

    def pack(self, *scenarios, name="demo", **settings):
        self.write(f"{name}/pack.yaml", {"name": name, **settings})
        for one in scenarios:
            one = scenario(one) if isinstance(one, str) else one
            self.write(f"{name}/{one['id']}.yaml", one)

    def command(self, *args, plugins=(), workspace="local"):
        plugins = ["termbench", *plugins, *(["xdist"] if {"-n", "--tx"} & set(args) else [])]
        place = ["-o", f"bench_workspace={workspace}"] if workspace else []
        return [sys.executable, "-m", "pytest", *(f"-p{name}" for name in plugins), *place, *map(str, args)]

    def run(self, *args, stdin=b"", **options):
        return self.pytester.run(*self.command(*args, **options), stdin=stdin, timeout=600)

    def start(self, *args, **options):
        """pytest in the background, in a process group of its own."""
        with (self.path / "background.log").open("w") as log:
            process = subprocess.Popen(
                self.command(*args, **options), cwd=self.path, stdout=log, stderr=log, start_new_session=True
            )
        self._started.append(process)
        return process

    def close(self):
        """What a failed test left running would confuse the next one."""
        for process in self._started:
            process.kill()
            process.wait()

    def records(self, folder="reports/latest"):
        path = self.path / folder / "results.jsonl"
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []

    def summary(self, folder="reports/latest"):
        return json.loads((self.path / folder / "summary.json").read_text())


def model(server, name="scripted"):
    return "--model", name, "--base-url", server.base_url
