"""A Dockerfile and the files of its context that a build is given."""

import codecs
import os
import posixpath
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pytest_termbench.support.text import as_text
from pytest_termbench.support.text_files import decode_text
from pytest_termbench.workspace.cache import content_key, key
from pytest_termbench.workspace.spec import Dockerfile

_PATTERN_PART = re.compile(r"\*\*/?|\\.|\[(?:\\.|[^]\\])+]|.")
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


@dataclass(frozen=True)
class BuildContext:
    folder: Path
    dockerfile: str
    ignore: str = ""
    """The text of the .dockerignore that applies."""

    @classmethod
    def read(cls, spec: Dockerfile) -> "BuildContext":
        file = spec.context / spec.file
        ignores = (Path(f"{file}.dockerignore"), spec.context / ".dockerignore")
        ignore = next((read_build_file(each) for each in ignores if each.exists()), "")
        return cls(spec.context.resolve(), read_build_file(file), ignore)

    def files(self) -> list[str]:
        """Return the relative paths that are not ignored. An ignored folder is entered only for an exception in it."""
        rules = [_Rule.parse(line.strip()) for line in self.ignore.split("\n") if line.strip() and line[0] != "#"]

        def walk(prefix: str) -> Iterator[str]:
            for entry in sorted(os.scandir(self.folder / prefix), key=lambda entry: entry.name):
                path = prefix + entry.name
                kept = next((rule.keeps for rule in reversed(rules) if rule.pattern.fullmatch(path)), True)
                entered = entry.is_dir(follow_symlinks=False) and (kept or any(rule.may_keep(path) for rule in rules))
                inside = list(walk(f"{path}/")) if entered else []
                if kept or inside:
                    yield from (path, *inside)

        return list(walk(""))

    def key(self) -> str:
        parts: list[object] = [self.dockerfile]
        for name in self.files():
            mode = (path := self.folder / name).lstat().st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else content_key(path) if stat.S_ISREG(mode) else None
            parts.append((name, mode, content))
        return key(*parts)


@dataclass(frozen=True)
class _Rule:
    """A line of a .dockerignore. docker-py's matcher ignores case and misses `!**/name`, so an image could go stale."""

    keeps: bool
    pattern: re.Pattern[str]
    literal_start: str

    @classmethod
    def parse(cls, line: str) -> "_Rule":
        text = posixpath.normpath(line.removeprefix("!").strip()).lstrip("/")
        parts = (
            _WILDCARDS.get(part) or (part if part[0] == "[" and len(part) > 1 else re.escape(part[-1]))
            for part in _PATTERN_PART.findall(text)
        )
        try:
            pattern = re.compile(f"{''.join(parts)}(?:/.*)?", re.DOTALL)
        except re.error as error:
            raise ValueError(f"{line!r} in .dockerignore is not a valid pattern") from error
        return cls(line.startswith("!"), pattern, re.split(r"[*?[\\]", text)[0])

    def may_keep(self, folder: str) -> bool:
        return self.keeps and (self.literal_start.startswith(f"{folder}/") or folder.startswith(self.literal_start))


def read_build_file(path: Path) -> str:
    """Read a file as it would be had it been saved on Linux. Docker takes any bytes, so a code page's are kept."""
    data = path.read_bytes()
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return decode_text(data)
    return as_text(data.removeprefix(codecs.BOM_UTF8)).replace("\r\n", "\n")
