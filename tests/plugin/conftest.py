import pytest


@pytest.fixture
def project(project, local):
    return project
