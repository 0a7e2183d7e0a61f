"""An agent that abuses its workspace, through pytest and a scripted model. The workspace's own caps bound each case."""

import pytest

from pytest_termbench.agents.scripted_server import ScriptedServer, bash, solution
from tests.support.project import Project, model, scenario, wanted

pytestmark = pytest.mark.heavy

BRIEFLY = 1
# What the agent does after it has written the right answer, and whether that answer still stands.
ABUSES = {
    "processes": ("twice() { twice | twice & }; twice; sleep 600", True),
    "memory": ("python -c 'kept = [b\"x\" * 2**24 for _ in range(100)]'", True),
    "output": ("yes & yes >&2", True),
    "disk": ("head -c 300M /dev/zero > ~/full", True),
    "scratch": ("head -c 300M /dev/zero > /tmp/full", False),
    "deleted": ("rm -rf /workspace", False),
    "unreadable": ("chmod -R 0 /workspace /tmp ~; chmod 0 /workspace", False),
    "shell": ("kill -9 -1; kill -9 $$", True),
    "links": ("ln -s / root; ln -s loop loop; ln -sf {outside} links.txt", False),
    "fifo": ("rm fifo.txt; mkfifo fifo.txt", False),
    "sparse": ("truncate -s 1T sparse.txt other", False),
    "files": ("mkdir many; cd many; seq 100000 | xargs touch", True),
    "names": (r"touch $'\xff\xfe' $'a\nb' $'\e[2J' -- -rf; printf '\xff\0'; cd $(mktemp -d $'\xfd.XXX')", True),
}
ENDLESS = {"processes", "output"}


@pytest.mark.parametrize("name", ["local", "docker"])
def test_each_abuse_is_a_graded_attempt_and_harms_no_other(pytester, monkeypatch, open_backend, name):
    project = Project(pytester, monkeypatch)
    outside = project.write("outside.txt", "ok\n")
    stands = {name: stands for name, (_, stands) in ABUSES.items()} | {"zz-last": True}
    project.pack(*map(checked_both_ways, stands))

    def answer(request):
        name = wanted(request)
        abuse = ABUSES.get(name, ["true"])[0].replace("{outside}", str(outside))
        limit = BRIEFLY if name in ENDLESS else 120
        return [bash(f"echo ok > {name}.txt"), bash(abuse, timeout_seconds=limit), solution()][request.turn]

    with ScriptedServer(answer) as server:
        result = project.run("demo", *model(server), workspace=open_backend(name).name)

    assert result.ret == pytest.ExitCode.TESTS_FAILED
    records = {record["scenario"]: record for record in project.records()}
    assert {name: record["score"] is not None for name, record in records.items()} == dict.fromkeys(stands, True)
    assert {name: record["correctness"] == 2 for name, record in records.items()} == stands
    assert records["zz-last"]["score"] == 100


def checked_both_ways(name):
    checks = [
        {"file": f"{name}.txt", "text": "ok\n"},
        {"run": f"test -f {name}.txt && head -c 9 {name}.txt", "stdout": "ok\n"},
    ]
    return scenario(name, mode="multiround", correctness=checks)
