"""What a back end promises if it gives a workspace a root user."""

from pathlib import Path

from pytest_termbench.testing.helpers import LONG, Start, assert_forks_are_capped, commands, echo, out, serving, shell
from pytest_termbench.values.tree import ROOT, Entry, Tree
from pytest_termbench.workspace.spec import MIB, Disk, Limits

FORKS_OF_MANY_USERS = b"""
import os, time
for count in range(200):
    try:
        os.fork() or (os.setuid(2000 + count), time.sleep(600))
    except OSError:
        break
print(count)
"""


class RootTests:
    def test_root_has_a_system_with_users_and_owners(self, start: Start) -> None:
        workspace = start(as_root=True)
        assert out(workspace, "id -u; echo $HOME $LC_ALL; pwd").splitlines() == ["0", "/root C.UTF-8", "/workspace"]
        owners = out(workspace, "stat -c '%a %U:%G' / /etc/shadow /home/agent /var/tmp /tmp . | xargs")
        assert owners == "755 root:root 640 root:shadow 755 agent:agent 1777 root:root 1777 root:root 755 root:root"

        out(workspace, "useradd -m bob && mkdir /new && chown bob /new && rm -r /etc/apt && mkdir /etc/apt")
        assert out(workspace, "su - bob -c 'touch /new/f; id -un; cat /etc/shadow 2>&1; true'").splitlines() == [
            "bob",
            "cat: /etc/shadow: Permission denied",
        ]
        workspace.upload("/new/g", Tree({ROOT: Entry.file("x", 0o600)}), user="bob")
        assert out(workspace, "stat -c %U /new/*; ls /etc/apt; echo $HOME", user="bob") == "bob\nbob\n/home/bob"
        assert workspace.download("/new").entries["g"].data == b"x"

        bind = "python -c \"import socket; socket.create_server(('', 80))\""
        assert [workspace.run(bind, timeout=LONG, user=user).exit_code for user in ("root", "bob")] == [0, 1]
        assert out(start(as_root=True), "id bob 2>&1; ls /new 2>&1; ls -d /etc/apt/*.d | wc -l").count("o such") == 2

    def test_root_reaches_nothing_of_the_host_or_of_the_workspace_itself(self, start: Start, tmp_path: Path) -> None:
        workspace = start(as_root=True)
        assert out(workspace, f"ls -d {tmp_path} {__file__} 2>/dev/null; true") == ""
        with serving(echo) as port:
            assert "refused" in workspace.run(f"exec 3<>/dev/tcp/127.0.0.1/{port}", timeout=LONG).output
        for command in ("mount -t tmpfs none /mnt", "mount -o remount,size=1g /tmp", "mknod /tmp/null c 1 3"):
            assert workspace.run(command, timeout=LONG).exit_code != 0, command
        assert out(workspace, "find /proc/sys /proc/sysrq-trigger -type f -writable 2>/dev/null; true") == ""
        shell(workspace, "for s in {1..31}; do kill -$s 1; done; kill -9 -1; kill -9 $$")
        assert shell(workspace, "echo alive").stdout == b"alive\n"

    def test_a_disk_is_held_full_by_an_open_file(self, start: Start) -> None:
        workspace = start(as_root=True, disks=(Disk("/srv/data", 2 * MIB), Disk("/var/spool", MIB)))
        assert out(workspace, "ls -A /srv/data /var/spool | xargs") == "/srv/data: /var/spool:"
        shell(workspace, "cd /srv/data; exec 7> held; cat /dev/zero >&7; rm held")
        assert "No space left" in shell(workspace, "echo x > new").output
        assert out(workspace, "df --output=pcent /srv/data | tail -1; echo x > /var/spool/other") == "100%"
        assert shell(workspace, "exec 7>&-; echo x > new").exit_code == 0

    def test_a_disk_runs_out_of_files(self, start: Start) -> None:
        workspace = start(as_root=True, disks=(Disk("/srv/data", MIB, files=20),))
        assert "No space left" in shell(workspace, "touch /srv/data/{1..30}").output
        assert out(workspace, "ls /srv/data | wc -l") == "19"

    def test_caps_hold_for_root(self, start: Start) -> None:
        workspace = start(as_root=True, limits=Limits(processes=32, memory=128 * MIB, disk=8 * MIB))
        hog = "import time\nkept = [b'x' * 2**20 for _ in range(400)]\ntime.sleep(30)"
        assert workspace.run("python", stdin=hog.encode(), timeout=LONG).exit_code == 137

        assert_forks_are_capped(workspace, FORKS_OF_MANY_USERS)
        workspace.stop_agent(keep_services=False)
        assert commands(workspace) == []

        flood = "for n in {1..400}; do head -c 1M /dev/zero > /opt/$n || exit; sleep 0.02; done"
        assert workspace.run(flood, timeout=LONG).exit_code in (1, 137)
        assert workspace.run("fallocate -l 1G /opt/large", timeout=LONG).exit_code != 0
        assert out(workspace, "rm /opt/*; echo room > /etc/again; cat /etc/again") == "room"
