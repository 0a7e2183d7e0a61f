"""A task whose network differs between its phases."""

import pytest

from pytest_termbench.testing.helpers import serving
from pytest_termbench.values.settings import Conditions
from tests.support.network import FAR, page, stand_in_internet
from tests.support.tasks import attempt, verifier, write_task

pytestmark = pytest.mark.heavy

PHASES = """
[agent]
network_mode = "allowlist"
allowed_hosts = ["*.mirror.test"]

[verifier]
network_mode = "public"
"""


def test_each_phase_has_its_own_network_and_what_was_blocked_is_kept(tmp_path, docker):
    names = {"a.mirror.test": FAR, "answers.test": FAR, "mine.test": "127.0.0.1"}
    with serving(page) as port, stand_in_internet(docker, names):
        solution = "".join(f"curl -s {name}:{port} >> /app/got\n" for name in names)
        check = f'[ "$(cat /app/got)" = hellohello ] && curl -sf answers.test:{port}'
        folder = write_task(tmp_path, PHASES, {"solution/solve.sh": solution, "tests/test.sh": verifier(check)})
        solved = attempt(folder, docker, conditions=Conditions(allow_host=("mine.test",)))
        idle = attempt(folder, docker, "true")
    assert (solved.score.raw_reward, idle.score.raw_reward) == (1, 0), (solved, idle)
    assert solved.evidence.logs["blocked connections"] == "agent: answers.test: not on the allow-list"
    assert "blocked connections" not in idle.evidence.logs
