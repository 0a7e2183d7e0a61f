"""A task's Dockerfile, rewritten for a builder that takes no arguments, no target and only one context."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pytest_termbench.workspace.debian import STABLE_TAG
from pytest_termbench.workspace.docker.dockerfiles import Instruction, directive, instructions, nanoseconds

FOLDER = "task"
"""Where the task's files are in the context, apart from ours."""
DEBIAN_STAGE = "termbench-debian"
_OUR_ROOT = re.compile(rf"(?<![\w./-])(?:docker\.io/)?{STABLE_TAG}(?![\w.@-])")
_WORD = re.compile(r"""(?:\\.|"(?:\\.|[^"\\])*"|'[^']*'|\S)+""")
_FLAGS = re.compile(r"(?:--\S+\s+)*")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?-([^}]*))?})")
_STAGE_NUMBER = re.compile(r"(?<=\bfrom=)\d+(?=[,\s])")
_HEALTH_KEYS = {"interval": "Interval", "timeout": "Timeout", "start-period": "StartPeriod"}


@dataclass
class Stage:
    """What a stage and those that it starts from say. None leaves a thing to the `base` image."""

    base: str
    name: str = ""
    entrypoint: tuple[str, ...] | None = None
    healthcheck: Mapping[str, Any] | None = None
    shell: tuple[str, ...] = ("/bin/sh", "-c")
    arguments: frozenset[str] = field(default_factory=frozenset)
    variables: frozenset[str] = field(default_factory=frozenset)


class TaskDockerfile:
    """`head` goes before our own stages, and `body` after them. The body ends with the target's stage."""

    def __init__(self, text: str, args: Mapping[str, str], target: str | None, stages_before: int) -> None:
        self.escape = directive(text, "escape") or "\\"
        self.head, self.body = "", ""
        self.uses_our_root = False
        self._args, self._stages_before = args, stages_before
        self._values: dict[str, str] = {}
        self._stages: list[Stage] = []
        lines, steps = text.split("\n"), list(instructions(text))
        self.head = "".join(f"{line}\n" for line in lines[: steps[0].line - 1]) if steps else ""
        for step, end in zip(steps, [*(step.line - 1 for step in steps[1:]), len(lines)], strict=False):
            if step.keyword == "FROM" and target and self._stages and self.last.name == target.lower():
                break
            rest = self._rewritten(step)
            own = lines[step.line - 1 : end]
            kept = own if rest == step.rest else [f"{step.keyword} {rest}", *own[self._length(own) :]]
            if self._stages:
                self.body += "".join(f"{line}\n" for line in kept)
            else:
                self.head += "".join(f"{line}\n" for line in kept)
        if not self._stages:
            raise ValueError("its Dockerfile has no FROM")
        if target and self.last.name != target.lower():
            raise ValueError(f"its Dockerfile has no stage {target!r}")

    @property
    def last(self) -> Stage:
        return self._stages[-1]

    def literal(self, text: str, special: str = "$'\"") -> str:
        """Escape what the builder would read as a variable or a quotation."""
        return "".join(self.escape + each if each in special + self.escape else each for each in text)

    def _length(self, lines: list[str]) -> int:
        """Return how many lines an instruction has before its here-documents."""
        ends = (at for at, line in enumerate(lines, 1) if line.strip()[:1] not in ("", "#"))
        return next((at for at in ends if not lines[at - 1].rstrip().endswith(self.escape)), len(lines))

    def _rewritten(self, step: Instruction) -> str:
        flags = found[0] if (found := _FLAGS.match(step.rest)) else ""
        rest = step.rest[len(flags) :]
        if step.keyword == "ARG":
            return self._with_our_root(" ".join(self._arguments(step.rest)))
        if step.keyword == "FROM":
            self._begin_stage(self._with_our_root(rest).split())
            return self._with_our_root(step.rest)
        if not self._stages:
            raise ValueError(f"line {step.line} of its Dockerfile comes before any FROM")
        if step.keyword in ("COPY", "ADD") and "--from=" not in flags:
            rest = self._from_our_folder(rest, may_be_urls=step.keyword == "ADD")
        elif step.keyword in ("COPY", "RUN"):
            flags = re.sub(r"(?<=--mount=)\S+", lambda found: _mount_from_our_folder(found[0]), flags)
            flags = _STAGE_NUMBER.sub(
                lambda found: str(int(found[0]) + self._stages_before), self._with_our_root(flags)
            )
        else:
            self._note(step.keyword, flags, rest.strip())
        return flags + rest

    def _with_our_root(self, text: str) -> str:
        text, count = _OUR_ROOT.subn(DEBIAN_STAGE, text)
        self.uses_our_root |= bool(count)
        return text

    def _arguments(self, text: str) -> Iterator[str]:
        for word in _WORD.findall(text):
            name, has_default, default = word.partition("=")
            if self._stages:
                self.last.arguments |= {name}
            if name in self._args:
                if "\n" in (value := self._args[name]):
                    raise ValueError(f"the build argument {name} has a line break, which Daytona cannot be given")
                self._values[name] = value
                yield '{}="{}"'.format(name, self.literal(value, '$"'))
                continue
            if has_default and not (self._stages and name in self._values):
                self._values[name] = self._expanded(default.strip("\"'"))
            yield word

    def _expanded(self, text: str) -> str:
        return _VARIABLE.sub(lambda found: self._values.get(found[1] or found[2]) or found[3] or "", text)

    def _begin_stage(self, words: list[str]) -> None:
        base = self._with_our_root(self._expanded(words[0] if words else "").strip("\"'"))
        parent = next((stage for stage in self._stages if stage.name == base.lower()), Stage(base))
        self._stages.append(replace(parent, name=words[2].lower() if len(words) > 2 else ""))

    def _from_our_folder(self, text: str, *, may_be_urls: bool) -> str:
        def moved(source: str) -> str:
            is_url = may_be_urls and re.match(r"[\"']?(\w+://|git@)", self._expanded(source))
            return source if is_url or source.startswith("<<") else _in_our_folder(source)

        if listed := _json_words(text):
            return json.dumps([*map(moved, listed[:-1]), listed[-1]], ensure_ascii=False)
        words = text.split()
        return " ".join([*map(moved, words[:-1]), *words[-1:]])

    def _note(self, keyword: str, flags: str, text: str) -> None:
        stage, listed = self.last, _json_words(text)
        if keyword == "ENTRYPOINT":
            stage.entrypoint = (*stage.shell, text) if listed is None else tuple(listed)
        elif keyword == "SHELL" and listed:
            stage.shell = tuple(listed)
        elif keyword == "HEALTHCHECK":
            stage.healthcheck = _healthcheck(flags, text)
        elif keyword == "ENV" and (words := _WORD.findall(text)):
            pairs = (
                [word.partition("=")[::2] for word in words] if "=" in words[0] else [(words[0], "".join(words[1:]))]
            )
            stage.variables |= {name for name, _ in pairs}
            self._values |= {name: self._expanded(value.strip("\"'")) for name, value in pairs if "://" in value}


def _in_our_folder(source: str) -> str:
    # As in the root of a context, `..` leads no higher.
    path = posixpath.normpath(f"/{source.lstrip('/')}")
    return FOLDER + path + ("/" if source.endswith("/") and path != "/" else "")


def _mount_from_our_folder(text: str) -> str:
    options = dict(option.partition("=")[::2] for option in text.split(","))
    if options.get("type", "bind") != "bind" or "from" in options:
        return text
    source = options.get("source") or options.get("src") or "."
    others = [option for option in text.split(",") if not option.startswith(("source=", "src="))]
    return ",".join([*others, f"source={_in_our_folder(source)}"])


def _json_words(text: str) -> list[str] | None:
    try:
        words = json.loads(text)
    except ValueError:
        return None
    return words if isinstance(words, list) and all(isinstance(word, str) for word in words) else None


def _healthcheck(flags: str, text: str) -> dict[str, Any]:
    """Return a HEALTHCHECK as it is in an image's configuration."""
    kind, command = (*text.split(None, 1), "", "")[:2]
    if kind.upper() != "CMD":
        return {"Test": ["NONE"]}
    listed = _json_words(command)
    check: dict[str, Any] = {"Test": ["CMD-SHELL", command] if listed is None else ["CMD", *listed]}
    for name, _, value in (flag.removeprefix("--").partition("=") for flag in flags.split()):
        if name == "retries":
            check["Retries"] = int(value)
        elif name in _HEALTH_KEYS:
            check[_HEALTH_KEYS[name]] = nanoseconds(value)
    return check
