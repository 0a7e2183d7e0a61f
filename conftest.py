import pytest


def pytest_configure(config):
    """`pytest -m cli40` in the checkout has no use for the project's own tests, which are slow to import."""
    if config.args_source == pytest.Config.ArgsSource.TESTPATHS and config.option.markexpr == "cli40":
        config.args = [str(config.rootpath / "scenarios" / "cli40")]
