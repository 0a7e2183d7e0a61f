"""Reading an untrusted archive in memory, within bounds. Nothing is unpacked."""

import bz2
import calendar
import gzip
import io
import lzma
import posixpath
import stat
import tarfile
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Literal, NamedTuple

from pytest_termbench.support.text import as_text
from pytest_termbench.values.tree import ROOT, Entry

ArchiveFormat = Literal["tar", "tar.gz", "tar.bz2", "tar.xz", "zip"]

MAX_MEMBERS = 20_000
MAX_BYTES = 64 * 1024 * 1024
_MAX_XZ_MEMORY = 128 * 1024 * 1024
_TOO_LARGE = f"it holds more than {MAX_BYTES >> 20} MiB"

_MAGIC: dict[ArchiveFormat, tuple[bytes, ...]] = {
    "tar.gz": (b"\x1f\x8b",),
    "tar.bz2": (b"BZh",),
    "tar.xz": (b"\xfd7zXZ\0",),
    "zip": (b"PK\x03\x04", b"PK\x05\x06"),
}
_SUFFIXES: dict[ArchiveFormat, tuple[str, ...]] = {
    "tar": (".tar",),
    "tar.gz": (".tar.gz", ".tgz"),
    "tar.bz2": (".tar.bz2", ".tbz2"),
    "tar.xz": (".tar.xz", ".txz"),
    "zip": (".zip",),
}


class UnreadableArchiveError(Exception):
    """The bytes are no archive, or one beyond the bounds."""


class Member(NamedTuple):
    name: str
    entry: Entry
    mtime: float
    owner: str | None = None


def format_by_name(path: str) -> ArchiveFormat | None:
    return next((name for name, suffixes in _SUFFIXES.items() if path.lower().endswith(suffixes)), None)


def format_by_content(data: bytes) -> ArchiveFormat:
    if data[257:262] == b"ustar":
        return "tar"
    return next((name for name, magic in _MAGIC.items() if data.startswith(magic)), "tar")


def read_members(data: bytes) -> list[Member]:
    """Return the members in the archive's order, without the entry for its root."""
    found = format_by_content(data)
    try:
        reader = _zip_members(data) if found == "zip" else _tar_members(_decompress(data, found))
        members = list(islice(reader, MAX_MEMBERS + 1))
    except UnreadableArchiveError:
        raise
    except Exception as error:
        # The standard readers raise many kinds of error on damaged input, and none may become the harness's.
        raise UnreadableArchiveError(str(error)[:200] or type(error).__name__) from error
    if len(members) > MAX_MEMBERS:
        raise UnreadableArchiveError(f"it has more than {MAX_MEMBERS:,} members")
    return [member for member in members if member.name != ROOT]


def _decompress(data: bytes, found: ArchiveFormat) -> bytes:
    if found == "tar.gz":
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
    elif found == "tar.bz2":
        data = bz2.BZ2File(io.BytesIO(data)).read(MAX_BYTES + 1)
    elif found == "tar.xz":
        decompressor = lzma.LZMADecompressor(memlimit=_MAX_XZ_MEMORY)
        data = decompressor.decompress(data, MAX_BYTES + 1)
        if len(data) <= MAX_BYTES and not decompressor.eof:
            raise UnreadableArchiveError("it is cut short")
    if len(data) > MAX_BYTES:
        raise UnreadableArchiveError(_TOO_LARGE)
    return data


def _tar_members(data: bytes) -> Iterator[Member]:
    room = MAX_BYTES
    files: dict[str, Entry] = {}
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:", encoding="utf-8") as archive:
        for info in archive:
            name, mode = posixpath.normpath(info.name), stat.S_IMODE(info.mode)
            # A sparse member can claim far more than the archive holds.
            if info.size < 0 or (room := room - info.size) < 0:
                raise UnreadableArchiveError(_TOO_LARGE)
            if info.isreg() and (content := archive.extractfile(info)):
                entry = files[name] = Entry.file(content.read(), mode)
            elif info.islnk() and posixpath.normpath(info.linkname) in files:
                entry = replace(files[posixpath.normpath(info.linkname)], mode=mode)
            elif info.issym():
                entry = Entry("link", mode, target=info.linkname)
            else:
                entry = Entry("dir" if info.isdir() else "other", mode)
            yield Member(name, entry, info.mtime, f"{info.uid}:{info.gid}")


def _zip_members(data: bytes) -> Iterator[Member]:
    room = MAX_BYTES
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for info in archive.infolist():
            # zipfile bounds the output of no other method.
            if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise UnreadableArchiveError("only stored and deflated zip members are read")
            with archive.open(info) as member:
                content = member.read(room + 1)
            if (room := room - len(content)) < 0:
                raise UnreadableArchiveError(_TOO_LARGE)
            unix = info.external_attr >> 16
            if info.is_dir():
                entry = Entry("dir", stat.S_IMODE(unix))
            elif stat.S_ISLNK(unix):
                entry = Entry("link", stat.S_IMODE(unix), target=as_text(content))
            else:
                entry = Entry.file(content, stat.S_IMODE(unix))
            yield Member(posixpath.normpath(info.filename), entry, calendar.timegm(info.date_time))
