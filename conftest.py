from importlib.util import find_spec

import pytest


def pytest_configure(config):
    """A benchmark run in the checkout has no use for the project's own tests, which need the development tools."""
    benchmarks = any(pack in config.option.markexpr for pack in ("cli40", "tb_sampler"))
    if config.args_source == pytest.Config.ArgsSource.TESTPATHS and (benchmarks or not find_spec("hypothesis")):
        config.args = [str(config.rootpath / "scenarios")]
