import gzip
import io
import tarfile
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_termbench.scoring import archives, checks
from tests.support.evidence import evidence

FILES = [("src/a/z", b"1"), ("src/a.txt", b"2")]
EXPECTED = {"packed/src/a/z": "1", "packed/src/a.txt": "2"}


def tar(files=FILES, mode="w:gz", **headers):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, data in files:
            info = tarfile.TarInfo(name)
            info.size, info.type = len(data or b""), tarfile.DIRTYPE if data is None else tarfile.REGTYPE
            for key, value in headers.items():
                setattr(info, key, value)
            archive.addfile(info, io.BytesIO(data or b""))
    return buffer.getvalue()


def zipped(files=FILES):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files:
            archive.writestr(name, data)
    return buffer.getvalue()


def complaints(data, name="out.tar.gz", **options):
    seen = evidence({name: data}, expected={**EXPECTED, "old.tar": tar(mode="w")})
    return "; ".join(finding.message for finding in checks.archive(name, **options).judge(seen))


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("o.tar", tar(mode="w")),
        ("o.tgz", tar()),
        ("o.tar.bz2", tar(mode="w:bz2")),
        ("o.tar.xz", tar(mode="w:xz")),
        ("o.zip", zipped()),
    ],
    ids=["tar", "gzip", "bzip2", "xz", "zip"],
)
def test_each_format(name, data):
    assert complaints(data, name, same_as="packed") == ""


@pytest.mark.parametrize(
    ("files", "options", "complaint"),
    [
        ([("./", None), ("./src/", None), ("./src/a/z", b"1"), ("./src/a.txt", b"2")], {"same_as": "packed"}, ""),
        ([("a/z", b"1"), ("a.txt", b"2")], {"same_as": "packed", "optional_root": "src"}, ""),
        ([("a/z", b"1"), ("src/a.txt", b"2")], {"same_as": "packed", "optional_root": "src"}, "lacks a.txt"),
        ([FILES[0], ("src/a.txt", b"3")], {"same_as": "packed"}, "content is wrong for src/a.txt"),
        ([*FILES, ("../x", b"")], {"same_as": "packed"}, "should not hold ../x"),
        ([*FILES, FILES[0]], {"same_as": "packed"}, "more than once"),
        (FILES, {"same_as": "old.tar", "order": "same"}, ""),
        (FILES[::-1], {"same_as": "old.tar", "order": "same"}, "order differs at member 1"),
        (FILES, {"members": ["src/a.txt", "src/a/z"]}, ""),
        (FILES, {"members": ["src/a.txt", "src/a/z"], "order": "same"}, "order differs"),
        (FILES, {"order": "sorted"}, ""),
        (FILES[::-1], {"order": "sorted"}, ""),
        ([("b", b""), ("a", b"")], {"order": "sorted"}, "not sorted"),
        (FILES, {"mtime": 0, "owner": "0:0"}, ""),
        (FILES, {"mtime": "uniform"}, ""),
        (FILES, {"mtime": 5}, "time is wrong"),
        (FILES, {"owner": "1:0"}, "owner is wrong"),
        (FILES, {"format": "tar"}, "wrong format"),
    ],
)
def test_members(files, options, complaint):
    found = complaints(tar(files), **options)
    assert complaint in found if complaint else found == ""


def test_modes_are_compared_on_request():
    data = tar(uid=7)
    assert complaints(data, same_as="old.tar", modes=True) == ""
    assert "mode is wrong" in complaints(zipped(), "o.zip", same_as="old.tar", modes=True)


@pytest.mark.parametrize("data", [b"", b"junk", tar()[:-9], gzip.compress(b"no tar")], ids=range(4))
def test_what_is_no_archive_is_a_miss(data):
    assert "cannot be read" in complaints(data)


@pytest.mark.parametrize("pack", [tar, zipped, lambda files: tar(files, "w:xz"), lambda files: tar(files, "w:bz2")])
def test_a_bomb_is_refused(pack, monkeypatch):
    monkeypatch.setattr(archives, "MAX_BYTES", 50_000)
    assert "holds more than" in complaints(pack([("zeros", bytes(100_000))]))


def test_too_many_members_are_refused(monkeypatch):
    monkeypatch.setattr(archives, "MAX_MEMBERS", 1)
    assert "more than 1 members" in complaints(tar())


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.sampled_from(["tar", "zip"]), st.lists(st.tuples(st.integers(0, 1600), st.integers(0, 255)), max_size=4))
def test_a_damaged_archive_never_passes_with_other_content(kind, damage):
    data = bytearray(tar(mode="w") if kind == "tar" else zipped())
    for place, byte in damage:
        data[place % len(data)] = byte
    if not complaints(bytes(data), f"o.{kind}", same_as="packed"):
        assert [(member.name, member.entry.data) for member in archives.read_members(bytes(data))] == FILES
