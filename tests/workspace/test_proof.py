"""`termbench doctor --workspace`, on a back end of ours and on a user's."""

import re

import pytest

from pytest_termbench.cli import main

FLAWED = """
from pytest_termbench import AttemptError
from pytest_termbench.workspace.local.backend import LocalBackend

class Flawed(LocalBackend):
    '''Has no tunnels, loses the last byte of a command's input, and leaves something behind.'''

    left_behind = ["box-7"]

    def start(self, spec):
        workspace = super().start(spec)
        run = workspace.run
        workspace.run = lambda command, stdin=b"", **options: run(command, stdin=stdin[:-1], **options)
        workspace.tunnel = self.refuse
        return workspace

    def refuse(self, port):
        raise AttemptError("unsupported", "no tunnels")
"""


@pytest.mark.heavy
def test_a_flaw_fails_its_step_and_a_refusal_is_a_note(local, tmp_path, monkeypatch, capsys):
    (tmp_path / "flawed_backend.py").write_text(FLAWED)
    monkeypatch.syspath_prepend(tmp_path)
    assert main(["doctor", "--bench-workspace", "flawed_backend:Flawed"]) == 1
    labels = dict(pair[::-1] for pair in re.findall(r"(?m)^(ok|note|FAIL) +([^:]+):", capsys.readouterr().out))
    assert len(labels) == 10
    assert {subject: label for subject, label in labels.items() if label != "ok"} == {
        "binary data": "FAIL",
        "tunnel": "note",
        "removal": "FAIL",
    }


def test_a_back_end_that_cannot_start_says_why(capsys):
    assert main(["doctor", "--workspace", "daytona"]) == 1
    assert "FAIL  back end: the daytona back end needs a key" in capsys.readouterr().out


def test_with_only_a_key_the_doctor_names_the_option_and_opens_no_cloud(monkeypatch, capsys):
    monkeypatch.setattr("pytest_termbench.workspace.doctor.diagnose", lambda say: [])  # That is tested elsewhere.
    monkeypatch.setenv("DAYTONA_API_KEY", "stand-in-key-0123456789")
    # Nothing listens at the tests' address for Daytona, so a try would fail.
    assert main(["doctor"]) == 0
    assert "add --workspace daytona" in "".join(capsys.readouterr())
