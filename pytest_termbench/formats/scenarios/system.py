"""The keys with which a scenario asks for a live system: `user`, `disks`, `services` and `after_start`."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidatorFunctionWrapHandler, field_validator, model_validator

from pytest_termbench.scoring.check import Check
from pytest_termbench.scoring.schema import (
    WORKDIR,
    Many,
    OnFirstUse,
    OrShorthand,
    RelativePath,
    Schema,
    Script,
    Seconds,
    key_error,
)
from pytest_termbench.support.lookup import suggestion
from pytest_termbench.support.validation import Problem

MAX_SERVICES = 32
MAX_DISKS = 16
_SYSTEM_FOLDERS = ("/", "/bin", "/etc", "/lib", "/lib64", "/sbin", "/usr", "/usr/bin", "/usr/lib", "/usr/sbin")
_WRITABLE = ("/workspace/", "/tmp/", "/home/agent/", "/var/log/", "/run/", "/dev/null/")
_NOT_OURS = ("dev", "proc", "sys", ".termbench")

Line = Annotated[str, Field(pattern=r"^[^\x00\n]+$")]


def _service_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_][\w.@-]{0,63}", text, re.ASCII) or text.endswith(".service"):
        raise ValueError(f"{text[:70]!r} must be up to 64 letters, digits, '.', '_', '@' and '-', with no '.service'")
    return text


def _variable(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", text, re.ASCII):
        raise ValueError(f"{text[:70]!r} is not the name of a variable")
    return text


def _disk_path(text: str) -> str:
    path = "/" + posixpath.normpath(text).lstrip("/")
    if not re.fullmatch(r"/[\w./@+-]*", text, re.ASCII):
        raise ValueError(f"{text[:70]!r} must be an absolute path with no spaces or other special characters")
    if path in _SYSTEM_FOLDERS or path.split("/")[1] in _NOT_OURS:
        raise ValueError(f"an empty disk at {path} would hide what the system needs")
    return path


class DiskEntry(Schema):
    """An empty file system that can be filled. A number stands for `size_mb`."""

    size_mb: int = Field(gt=0, le=1024 * 1024)
    files: int | None = Field(default=None, ge=8, le=150_000)
    """How many files and folders it can hold."""

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        return data if isinstance(data, dict) else {"size_mb": data}


class ServiceEntry(Schema):
    """A long-running program. Plain text stands for `command`."""

    command: Script
    """For bash. It may stay in the foreground or make itself a daemon."""
    ready: Script | None = None
    """A command that succeeds once the service is up. Without it, the service need only be alive."""
    stop: Script | None = None
    """A command that stops it, which gets $MAINPID. By default all its processes get SIGTERM."""
    reload: Script | None = None
    """The same for a reload. By default its main process gets SIGHUP."""
    user: Line | None = None
    cwd: Line | None = None
    env: dict[Annotated[str, AfterValidator(_variable)], Annotated[str, Field(pattern=r"^[^\x00]*$")]] = {}
    log: Line | None = None
    """Where its output is appended; /var/log/NAME.log."""
    pidfile: Line | None = None
    """Helps to recognise a copy that was started by hand."""
    start: bool = True
    """False leaves it down for the agent to find."""
    timeout: Seconds = 60.0
    """Seconds in which it must get ready."""
    writes: Many[RelativePath] = ()
    """Globs in /workspace that it writes, and that so are no change of the agent's."""

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        return {"command": data} if isinstance(data, str) else data


_DiskOrSize = Annotated[DiskEntry, OnFirstUse(DiskEntry), OrShorthand({"type": "integer"})]
_ServiceOrCommand = Annotated[ServiceEntry, OnFirstUse(ServiceEntry), OrShorthand({"type": "string"})]


class SystemKeys(Schema):
    user: Literal["agent", "root"] = "agent"
    """`root` gives a writable system with other users."""
    disks: dict[Annotated[str, AfterValidator(_disk_path)], _DiskOrSize] = Field(default={}, max_length=MAX_DISKS)
    """Small file systems, by where they are mounted."""
    services: dict[Annotated[str, AfterValidator(_service_name)], _ServiceOrCommand] = Field(
        default={}, max_length=MAX_SERVICES
    )
    """Started in order after `setup`, ready before the agent comes, and alive for the checks."""
    after_start: Script | None = None
    """A script like `setup` that runs once the services are ready. Its background processes stay."""

    @model_validator(mode="after")
    def _goes_together(self) -> Self:
        if self.after_start and not self.services:
            raise key_error("after_start", "needs `services`; without them, use `setup`")
        if self.user != "root" and self.disks:
            raise key_error("disks", "needs `user: root`; `limits.disk_mb` sets the size of /workspace without it")
        for name, service in self.services.items():
            if self.user != "root" and service.user not in (None, "agent"):
                raise key_error("services", f"{name} can run as {service.user} only in a scenario with `user: root`")
            log = posixpath.normpath(posixpath.join(WORKDIR, service.cwd or "", service.log or "/var/log/"))
            if self.user != "root" and not f"{log}/".startswith(_WRITABLE) and "{{" not in log:
                raise key_error("services", f"{name} cannot write its log to {log} without `user: root`; use /var/log")
        return self

    @field_validator("disks", mode="wrap")
    @classmethod
    def _each_once(cls, given: Any, read: ValidatorFunctionWrapHandler) -> Any:
        if len(disks := read(given)) < len(given):
            raise ValueError("names one folder twice")
        return disks


def unknown_services(checks: Iterable[Check], names: Collection[str]) -> Iterator[Problem]:
    """Yield a mistake for each check that names a service which is not one of these."""
    for check in checks:
        for name in getattr(check, check.kind) if check.kind in ("stayed_up", "restarts") else ():
            if name not in names and "{{" not in name:
                hint = suggestion(name, names) if names else "none is declared"
                yield Problem(check.line, check.kind, f"there is no service {name!r}; {hint}")
