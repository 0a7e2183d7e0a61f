import pytest

from tests.support.project import Project


@pytest.fixture
def project(pytester, monkeypatch, local):
    return Project(pytester, monkeypatch)
