"""Where our own files are."""

import os
from functools import cache
from pathlib import Path


@cache
def shipped(name: str) -> Path:
    """Return the folder `scenarios` or `fixtures`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent.parent
    return package / name if (package / name).is_dir() else package.parent / name


def cache_folder() -> Path:
    """Return the folder for what can be made again: roots, datasets and downloads."""
    if chosen := os.environ.get("TERMBENCH_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "termbench"


def datasets_folder() -> Path:
    """Return the folder in which each fetched dataset lies at `KEY/NAME`."""
    return cache_folder() / "datasets"


def docker_config_folder() -> Path:
    """Return the folder of the settings of Docker's client."""
    return Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker").absolute()
