"""What can be told of a program's file without running it."""

import hashlib
from pathlib import Path

from pytest_termbench.agents.programs.options import Architecture
from pytest_termbench.values.errors import InputError

_MACHINES = {0x03: "i386", 0x28: "arm", 0x3E: "x86_64", 0xB7: "aarch64", 0xF3: "riscv64"}
_OTHER_SYSTEMS = {
    b"\xcf\xfa\xed\xfe": "a macOS program",
    b"\xca\xfe\xba\xbe": "a macOS program",
    b"MZ": "a Windows program",
    b"\x1f\x8b": "a compressed archive",
    b"PK": "a zip archive",
}


def host_file(typed: str | Path, option: str) -> Path:
    """The file that an option names."""
    path = Path(typed).expanduser().absolute()
    try:
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"{option}: cannot read {path}: {error.strerror}") from None
    return path.resolve()


def require_linux_program(path: Path, architecture: Architecture, option: str) -> None:
    with path.open("rb") as file:
        header = file.read(20)
    if header.startswith(b"#!"):
        return
    if not header.startswith(b"\x7fELF"):
        kind = next((kind for magic, kind in _OTHER_SYSTEMS.items() if header.startswith(magic)), "not a program")
        raise InputError(f"{option}: {path} is {kind}; workspaces need a Linux build for {architecture}")
    machine = _MACHINES.get(int.from_bytes(header[18:20], "little"), "an unknown processor")
    if machine != architecture:
        raise InputError(
            f"{option}: {path} has the wrong architecture: it is built for {machine}, and workspaces are "
            f"{architecture}. Give a build for {architecture}; or, if the images or the engine are not of this "
            "machine's kind, set `architecture` in --bench-agent-options"
        )


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
