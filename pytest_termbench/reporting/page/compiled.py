"""Compiled templates, kept in the cache. Compiling the report's takes a tenth of a short run."""

import hashlib
import os
from contextlib import suppress
from importlib.resources import files

import jinja2
from jinja2.bccache import Bucket

from pytest_termbench.support.places import cache_folder


class CompiledTemplates(jinja2.FileSystemBytecodeCache):
    """A cache that is damaged or cannot be written costs only time."""

    def __init__(self) -> None:
        # Jinja notices a changed template, but not a change of its own version or of the environment's settings.
        settings = hashlib.sha256(files(__package__).joinpath("document.py").read_bytes()).hexdigest()[:16]
        super().__init__(str(cache_folder() / "templates"), f"{jinja2.__version__}-{settings}-%s")

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(Exception):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            os.makedirs(self.directory, exist_ok=True)
            super().dump_bytecode(bucket)
