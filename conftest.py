pytest_plugins = ["pytester"]


def pytest_ignore_collect(collection_path, config):
    """`pytest -m cli40` in the checkout has no use for the project's own tests, which are slow to import."""
    if collection_path == config.rootpath / "tests" and config.option.markexpr.startswith("cli40"):
        return True
    return None
