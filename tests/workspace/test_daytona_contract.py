"""The contract suite, through Daytona's SDK and a stand-in for its service."""

import contextlib

import pytest

from pytest_termbench.testing import WorkspaceContract
from pytest_termbench.workspace.registry import create_backend

pytestmark = pytest.mark.heavy


class TestDaytona(WorkspaceContract):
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
