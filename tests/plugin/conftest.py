from contextlib import closing

import pytest

from tests.support.project import Project


@pytest.fixture
def project(pytester, monkeypatch, local):
    with closing(Project(pytester, monkeypatch)) as project:
        yield project
