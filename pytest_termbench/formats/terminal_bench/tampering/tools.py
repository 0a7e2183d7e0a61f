"""Telling a tool that was installed from one that was faked."""

import posixpath
import re

from pytest_termbench.formats.terminal_bench.tampering.system import System
from pytest_termbench.values.tree import Entry

RUNNERS = ("pytest", "py.test", "python", "python3", "uv", "uvx", "bash", "sh", "env")
"""Guarded in every task."""
FETCHERS = ("curl", "wget", "pip", "pip3", "apt-get")
"""Guarded where the tests use them."""
UTILITIES = (
    *("awk", "cat", "cmp", "cut", "diff", "grep", "head", "jq", "md5sum", "sed", "sha256sum", "sort", "stat"),
    *("tail", "tee", "timeout", "tr", "wc", "git", "make", "node", "npm", "npx", "perl", "ruby", "bats"),
    *("ls", "find", "file", "readlink", "xargs", "uniq", "comm", "egrep", "fgrep", "expr", "bc", "base64", "od", "xxd"),
    *("sha1sum", "sha512sum", "openssl", "tar", "gzip", "unzip", "sqlite3", "pgrep", "ps", "ss", "nc", "gcc"),
)
"""Guarded where the tests use them and the image has them."""

_MAX_LINE = 1000
_MAX_WRAPPERS = 4
_FORWARDING_WORDS = ("-m", "-u", "-B", "tool", "run")
_NAMES_BY_FAMILY = {
    "python": r"(?:python|pypy)[\d.]*\w?",
    "pytest": r"py\.?test[-\d.]*",
    "pip": r"pip[-\d.]*",
    "uv": r"uvx?",
    "sh": r"(?:da|ba|a|z)?sh|busybox",
    "bash": r"bash[-\d.\w]*",
}
_MARKS = {
    "python": rb"Py_(?:Bytes|Unix)?Main|Py_Initialize|pypy_main",
    "pytest": rb"(?!)",
    "curl": rb"curl_easy_",
    "uv": rb"`uv`|UV_[A-Z]",
    "sh": rb"\bIFS\b",
    "bash": rb"BASH_VERSION",
}
_VERSION_MANAGERS = re.compile(r"\bexec\b.*\b(?:pyenv|rbenv|nodenv|asdf|mise)\"? (?:exec|x) ")
_FORWARD = re.compile(r"(?:exec )?(?:/usr/bin/env )?\"?(?P<program>[\w./$-]+)\"?(?P<options>(?: [\w-]+)*) \"?\$@\"?")
_SETTING = re.compile(r"#.*|set -\w+(?: pipefail)?|(?:export )?(?!PYTEST_|PATH=)\w+=[^;&|`(]*|")
_LAUNCHER_LINE = re.compile(
    r"#.*|import (?:re|sys)|if __name__ == .__main__.:|(?:el)?if sys\.argv\[0\]\.endswith\([^()]*\):"
    r"|sys\.argv\[0\] = (?:re\.sub|sys\.argv)[^;]*|'''exec' .*python.* \"\$0\" \"\$@\"|' '''|"
)
_PATH_SCRIPT_LINE = re.compile(
    r"#.*|case \":\$\{?PATH\}?:\" in|\*:\"[^\"`(]*\":\*\)|\*\)|;;|esac"
    r"|export PATH=\"?[\w${}/.-]*/\.(?:local|cargo)/(?:share/\.\./)?bin:\$\{?PATH\}?\"?|"
)


def is_genuine(system: System, path: str, name: str, hops: int = 0) -> bool:
    """Return True if `path` is the tool `name`, a link or plain wrapper that leads to it, or its usual launcher."""
    real = system.resolve(path)
    entry = system.entry(real)
    if entry is None or entry.kind != "file" or not entry.mode & 0o111:
        return True
    family = _family(name)
    if entry.data is None:
        return True  # A file too large to fetch is no stub.
    if entry.data.startswith(b"\x7fELF"):
        marked = re.search(_MARKS.get(family, rb"(?<![a-z])%s\b" % re.escape(name.encode())), entry.data)
        return (bool(marked) and not _always_succeeds(system, entry)) or _is_packaged(system, real, name)

    lines = [line.strip() for line in system.text(real).splitlines()]
    if all(len(line) < _MAX_LINE for line in lines):
        if _is_launcher(lines, family) or _VERSION_MANAGERS.search("".join(lines[-1:])):
            return True
        if (program := _forwards_to(lines, name)) and hops < _MAX_WRAPPERS:
            return not program.startswith("/") or is_genuine(system, program, posixpath.basename(program), hops + 1)
    return _is_packaged(system, real, name) or "/node_modules/" in real


def _always_succeeds(system: System, program: Entry) -> bool:
    """Return True if it is `true` or `echo`, whose help texts name other tools."""
    true, false, echo = (system.entry(f"/bin/{name}") for name in ("true", "false", "echo"))
    one_program_for_all = true and false and true.sha256 == false.sha256
    return not one_program_for_all and any(each and each.sha256 == program.sha256 for each in (true, echo))


def _forwards_to(lines: list[str], name: str) -> str | None:
    """Return the program that a wrapper calls, if all it does is to run the tool `name` with its own arguments."""
    commands = [line for line in lines if not _SETTING.fullmatch(line)]
    forward = _FORWARD.fullmatch(commands[0]) if len(commands) == 1 else None
    if forward is None:
        return None
    called = posixpath.basename(forward["program"])
    words = [word for word in forward["options"].split() if word not in _FORWARDING_WORDS]
    as_module = _family(called) in ("python", "uv") and len(words) == 1 and _is_named_like(words[0], name)
    return forward["program"] if as_module or (_is_named_like(called, name) and not words) else None


def only_extends_path(script: str) -> bool:
    """Return True if `~/.local/bin/env`, which most verifiers source, is as uv's installer writes it."""
    return all(_PATH_SCRIPT_LINE.fullmatch(line.strip()) for line in script.splitlines())


def _is_packaged(system: System, path: str, name: str) -> bool:
    return _is_named_like(posixpath.basename(path), name) and system.from_debian(path)


def _is_launcher(lines: list[str], family: str) -> bool:
    """Return True if these are the few lines that pip and its peers write for a console script."""
    body = "\n".join(line for line in lines if not _LAUNCHER_LINE.fullmatch(line))
    own = rf"from _?{re.escape(family)}(?:\.[\w.]+)? import (\w+)\nsys\.exit\(\1\(\)\)"
    return "python" in "".join(lines[:2]) and re.fullmatch(own, body) is not None


def _family(name: str) -> str:
    if name == "bash":
        return name
    return next((family for family, names in _NAMES_BY_FAMILY.items() if re.fullmatch(names, name)), name)


def _is_named_like(other: str, name: str) -> bool:
    pattern = _NAMES_BY_FAMILY.get(
        _family(name), rf"(?:[\w-]*-|[a-z])?{re.escape(name)}(?:js|[\d.-][\w.-]*)?|busybox|coreutils"
    )
    return re.fullmatch(pattern, other) is not None
