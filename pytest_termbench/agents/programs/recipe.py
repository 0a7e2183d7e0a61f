"""The recipe file: how an agent program is installed and started."""

import hashlib
import json
import posixpath
import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, Json, JsonValue, model_validator

from pytest_termbench.scoring.schema import Many, Regex, Schema, Script, key_error
from pytest_termbench.support.validation import Blank
from pytest_termbench.support.yaml_files import load_model
from pytest_termbench.values.errors import InputError

MCP_SERVERS = "TERMBENCH_MCP_SERVERS"

_NPM_ARCHITECTURES = {"x86_64": "x64", "aarch64": "arm64"}
_PINNED = {
    "npm": (re.compile(r"(@[\w.-]+/)?\w[\w.-]*@\d+\.\d+\.\d+([-+][\w.+-]+)?"), "NAME@{version} or NAME@1.2.3"),
    "pypi": (re.compile(r"\w[\w.-]*(\[[\w,.-]+\])?==\d[\w.!+]*"), "NAME=={version} or NAME==1.2.3"),
}


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError("is not the name of a variable")
    return name


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not hold a NUL character")
    return text


def _null(value: object) -> object:
    return None if isinstance(value, Blank) else value


def _setting_path(path: str) -> str:
    inner = posixpath.normpath(path.removeprefix("~/"))
    if inner.startswith(("/", "~")) or inner.partition("/")[0] in (".", "..") or not inner.isprintable():
        raise ValueError("must be a file's name, or a path that begins with ~/")
    return path


def workspace_path(path: str) -> str:
    """Normalise the place of a given file: absolute, under `~`, or relative to the working directory."""
    plain = re.sub("^//", "/", posixpath.normpath(path))
    first = plain.partition("/")[0]
    leaves_home = path.startswith("~") and first != "~"
    if not path or plain == "/" or first == ".." or leaves_home or not plain.isprintable():
        raise ValueError("must be an absolute path other than /, or a path inside ~ or the working directory")
    return plain


WorkspacePath = Annotated[str, AfterValidator(workspace_path)]
_Text = Annotated[str, AfterValidator(_without_nul)]


class Recipe(Schema):
    """How an agent program is installed and started."""

    version: str = Field(pattern=r"^\w[\w.+!-]*$")
    """The program's version, for the record. `{version}` stands for it in `npm` and `pypi`."""
    npm: Many[str] = ()
    """Packages from npm, each at one version. `{arch}` stands for x64 or arm64."""
    pypi: Many[str] = ()
    """Packages from PyPI, each at one version. The first one's commands are put on the PATH."""
    runtime: Literal["node", "python"] | None = None
    """What the program runs on. It is the program's own, and the model's commands do not meet it."""
    apt: Many[Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9+.-]*[a-z0-9+]$")]] = ()
    """Debian packages whose commands the program needs on its PATH."""
    debian: str = Field(default="trixie", pattern=r"^[a-z]+$")
    """The Debian release that `runtime` and `apt` come from."""
    install: Script | None = None
    """A script that runs once, after the packages, in the program's folder. What it leaves in bin/ is on the PATH."""

    api: Literal["chat", "responses", "messages", "gemini"]
    """The API that the program needs of the endpoint."""
    command: Script
    """Starts the program, with the prompt on its standard input."""
    resume: Script | None = None
    """Continues the last conversation. Without it, `command` runs again and is told the story so far."""
    env: dict[Annotated[str, AfterValidator(_variable)], _Text] = {}
    """Variables for the command. `${NAME}` stands for one of those that every program is given."""
    settings: dict[Annotated[str, AfterValidator(_setting_path)], _Text] = {}
    """The text of files to write before each start, in $TERMBENCH_STATE or under ~/. `${NAME}` is as in `env`."""
    files: dict[WorkspacePath, str] = {}
    """Files and folders beside the recipe, by their path in the workspace."""
    by_products: Many[str] = ()
    """Globs of what the program itself leaves in the working directory."""
    shell_tools: dict[str, Annotated[str | None, BeforeValidator(_null)]] = {}
    """For a shell tool of an odd shape: its name, and the argument that holds the command. Null is for no shell."""
    submit: Regex | None = None
    """Matches the whole of a command that only hands in the work. Such a call is free."""
    mcp: dict[Literal["stdio", "sse", "streamable-http"], Json[dict[str, JsonValue]]] = {}
    """For each transport that the program has, a server's entry in `${TERMBENCH_MCP_SERVERS}`, as JSON."""
    skills: Annotated[str, AfterValidator(_setting_path)] | None = None
    """The folder in which the program looks for skills, placed as `settings` are. Without it, the prompt lists them."""

    @model_validator(mode="after")
    def _passes_servers_on(self) -> Self:
        for transport, entry in self.mcp.items():
            needed = "${COMMAND}" if transport == "stdio" else "${URL}"
            if needed not in json.dumps(entry):
                raise key_error("mcp", f"the entry for {transport} does not use {needed}")
        if self.mcp and not any(MCP_SERVERS in text for text in (*self.settings.values(), *self.env.values())):
            raise key_error("mcp", f"would not reach the program; use ${{{MCP_SERVERS}}} in `settings` or `env`")
        return self

    @model_validator(mode="after")
    def _can_be_installed(self) -> Self:
        for key, (pinned, example) in _PINNED.items():
            written = getattr(self, key)
            for text, package in zip(written, self._filled(written, "x86_64"), strict=True):
                if not pinned.fullmatch(package):
                    raise key_error(key, f"{text!r} does not name one version of a package; write {example}")
        packages = self._filled((*self.npm, *self.pypi), "x86_64")
        if packages and not any(re.search(rf"[@=]{re.escape(self.version)}($|[-+])", each) for each in packages):
            raise key_error("version", "is not the version of any package; write {version} in the program's own")
        if self.pypi and self.runtime != "python":
            raise key_error("pypi", "needs `runtime: python`")
        return self

    def npm_packages(self, architecture: str) -> list[str]:
        return self._filled(self.npm, architecture)

    def pypi_packages(self, architecture: str) -> list[str]:
        return self._filled(self.pypi, architecture)

    @property
    def digest(self) -> str:
        """Hash what the recipe says, which comments, layout and keys left at their defaults do not change."""
        said = self.model_dump(mode="json", exclude_defaults=True)
        return hashlib.sha256(json.dumps(said, sort_keys=True).encode()).hexdigest()

    def _filled(self, packages: tuple[str, ...], architecture: str) -> list[str]:
        arch = _NPM_ARCHITECTURES[architecture]
        return [package.strip().replace("{version}", self.version).replace("{arch}", arch) for package in packages]


def load_recipe(path: Path) -> tuple[Recipe, dict[str, Path]]:
    """Return a recipe, and where each of its `files` is on the host."""
    recipe, data = load_model(Recipe, path)
    files = {}
    for written in data["files"] if recipe.files else ():
        target = workspace_path(written)
        source = files[target] = (path.parent / Path(recipe.files[target]).expanduser()).resolve()
        if not recipe.files[target] or not source.exists():
            problem = f"there is no file or folder {recipe.files[target]!r} beside the recipe"
            raise InputError.at(path, data["files"].lines[written], f"files.{written}", problem)
    return recipe, files
