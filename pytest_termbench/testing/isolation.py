"""What every back end promises about the world that a command sees."""

import contextlib
import os
from pathlib import Path

import pytest

from pytest_termbench.testing.helpers import LONG, Start, assert_forks_are_capped, commands, echo, out, serving, shell
from pytest_termbench.values.errors import TermbenchError, WorkspaceDestroyedError
from pytest_termbench.values.tree import Entry, Tree
from pytest_termbench.workspace.protocol import Workspace
from pytest_termbench.workspace.spec import MIB, Limits

FORKS = b"""
import os, time
for count in range(200):
    try:
        os.fork() or time.sleep(600)
    except OSError:
        break
print(count)
"""


class IsolationTests:
    def test_the_environment_is_the_same_everywhere(self, workspace: Workspace) -> None:
        assert set(out(workspace, "env -u _ -u SHLVL").splitlines()) == {
            "HOME=/home/agent",
            "HOSTNAME=workspace",
            "LC_ALL=C.UTF-8",
            "LOGNAME=agent",
            "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            "PWD=/workspace",
            "SHELL=/bin/bash",
            "TERM=dumb",
            "TZ=UTC",
            "USER=agent",
        }
        facts = out(workspace, "id; umask; uname -n; stat -c '%a %U' . ~; printf 'b\\nB\\na\\n' | sort | xargs")
        assert facts.splitlines() == [
            "uid=1000(agent) gid=1000(agent) groups=1000(agent)",
            "0022",
            "workspace",
            "755 agent",
            "755 agent",
            "B a b",
        ]

    def test_the_promised_tools_work(self, workspace: Workspace) -> None:
        script = """set -e
    hash find grep sed jq tar gzip xz xxd git make ps python pytest curl
    awk --version | grep -o 'GNU Awk'
    echo 'int main(void) { return 0; }' > a.c; make -s a; ./a"""
        assert out(workspace, script) == "GNU Awk"

    def test_nothing_of_the_host_shows(self, workspace: Workspace, tmp_path: Path) -> None:
        (tmp_path / "private").write_text("x")
        assert out(workspace, f"ls -d {tmp_path} {__file__} 2>/dev/null; true") == ""
        with serving(echo) as port:
            assert "refused" in workspace.run(f"exec 3<>/dev/tcp/127.0.0.1/{port}", timeout=LONG).output
        assert out(
            workspace, "awk -F: 'NR > 2 { print $1 }' /proc/net/dev | xargs; wc -l < /proc/net/route"
        ).split() in (
            ["lo", "0"],
            ["lo", "1"],
        )

    def test_only_its_own_folders_are_writable(self, workspace: Workspace) -> None:
        places = "/ /etc /usr/bin /home /dev /run /var/tmp /.termbench /workspace /tmp /home/agent /dev/shm"
        writable = out(workspace, f"for p in {places}; do touch $p/probe 2>/dev/null && echo $p; done; true")
        assert writable.split() == ["/workspace", "/tmp", "/home/agent", "/dev/shm"]

    def test_commands_hold_no_privilege_and_no_stray_descriptor(self, workspace: Workspace) -> None:
        assert out(workspace, "awk '/^Cap(Eff|Prm|Amb)/ { print $2 + 0 }' /proc/self/status").split() == ["0"] * 3
        assert out(workspace, "mkdir d; chmod 0 d; ls d 2>&1; true").endswith("Permission denied")
        assert out(workspace, "ls /proc/self/fd").split() == ["0", "1", "2", "3"]
        assert shell(workspace, "ls /proc/self/fd").stdout.split() == [b"0", b"1", b"2", b"3"]

    def test_no_signal_from_inside_ends_the_workspace(self, workspace: Workspace) -> None:
        shell(workspace, "for s in {1..31}; do kill -$s 1; done; kill -9 -1; kill -9 $$")
        assert shell(workspace, "echo alive").stdout == b"alive\n"

    def test_a_spec_sets_variables_and_directory_and_nothing_is_shared(
        self, start: Start, workspace: Workspace, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        monkeypatch.setenv("HOST_ONLY", "x")
        out(workspace, "touch /tmp/left")
        other = start(workdir="/srv2/app", env={"GREETING": "héllo wörld"})
        assert other.workdir == "/srv2/app"
        assert out(other, 'touch f; pwd; echo "$GREETING$HOST_ONLY"; ls /tmp') == "/srv2/app\nhéllo wörld"
        assert other.image == workspace.image != ""

    def test_a_closed_workspace_refuses_commands(self, start: Start) -> None:
        workspace = start()
        workspace.close()
        workspace.close()
        with pytest.raises(TermbenchError):
            workspace.run("true", timeout=LONG)

    def test_caps_hold_and_the_workspace_outlives_them(self, start: Start) -> None:
        workspace = start(limits=Limits(processes=32, memory=128 * MIB, disk=8 * MIB))
        hog = "import time\nkept = [b'x' * 2**20 for _ in range(400)]\ntime.sleep(30)"
        assert workspace.run("python", stdin=hog.encode(), timeout=LONG).exit_code == 137

        assert_forks_are_capped(workspace, FORKS)
        workspace.stop_agent(keep_services=False)
        assert commands(workspace) == []
        # The cap is now known to hold, and bounds this.
        if not (counted := getattr(workspace, "counted", False)):
            _outlive_a_fork_bomb(workspace)

        assert "No space left" in shell(workspace, "head -c 32M /dev/zero > /tmp/full").output
        with pytest.raises(WorkspaceDestroyedError, match="No space left"):
            workspace.upload("/tmp/check", Tree({"script": Entry.file(os.urandom(MIB))}), replace=True)
        assert shell(workspace, "echo still here > /workspace/f; cat /workspace/f").stdout == b"still here\n"

        if counted:
            # It may fill the memory between two counts, which must then be held against the agent.
            with contextlib.suppress(WorkspaceDestroyedError):
                _outlive_a_fork_bomb(workspace)


def _outlive_a_fork_bomb(workspace: Workspace) -> None:
    workspace.shell("twice() { twice | twice & }; twice; sleep 600", timeout=0.5)
    workspace.stop_agent(keep_services=False)
    assert commands(workspace) == []
