"""The contract suite, through Daytona's SDK and a stand-in for its service."""

import contextlib
import os

import pytest

from pytest_termbench.testing import WorkspaceContract
from pytest_termbench.workspace.registry import create_backend

pytestmark = pytest.mark.heavy


class TestDaytona(WorkspaceContract):
    @pytest.fixture(autouse=True)
    def _keep_ci_short(self, request):
        """These are slow, and ask nothing of the back end that a quicker test does not."""
        test = request.function
        is_slow = test.__module__.endswith(".services") or "wanted_files" in test.__name__
        if is_slow and "outlasts_time_outs" not in test.__name__ and not os.environ.get("TERMBENCH_ALL_DAYTONA"):
            pytest.skip("set TERMBENCH_ALL_DAYTONA=1")

    @pytest.fixture(scope="class")
    @classmethod
    def backend(cls, daytona_service):
        with pytest.MonkeyPatch.context() as patch:
            for name, value in daytona_service.variables.items():
                patch.setenv(name, value)
            backend = create_backend("daytona", print)
        with contextlib.closing(backend):
            yield backend
        assert not daytona_service.running
