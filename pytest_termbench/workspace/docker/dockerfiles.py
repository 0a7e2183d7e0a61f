"""What a Dockerfile's text asks of its builder."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from pytest_termbench.workspace.docker.platforms import Platform

_DIRECTIVES = re.compile(r"(?:[ \t]*#[ \t]*(?:syntax|escape|check)[ \t]*=.*\n)*", re.IGNORECASE)
_QUOTED_OR_HEREDOC = re.compile(r"""\\.|"(?:\\.|[^"\\])*"|'[^']*'|(?<!\S)\d*<<-?\s*(["']?)([^\s<"']+)\1""")
_CLASSIC_FLAGS = ("COPY --from", "COPY --chown", "ADD --chown")
_DURATION = re.compile(r"([\d.]+)(ns|us|µs|ms|s|m|h)")
_NANOSECONDS = {"ns": 1, "us": 1e3, "µs": 1e3, "ms": 1e6, "s": 1e9, "m": 60e9, "h": 3600e9}
_HEREDOC_TRIAL = "FROM scratch AS trial\nCOPY <<END /file\ntext\nEND\n"


class Instruction(NamedTuple):
    line: int
    keyword: str
    rest: str
    has_heredoc: bool


class Feature(NamedTuple):
    """Syntax that came with BuildKit."""

    name: str
    line: int
    trial: str
    """A Dockerfile that needs no image, and whose stage `trial` builds only where the feature is known."""
    trial_uses_it: bool
    """Otherwise the trial only has it parsed, which says nothing of a builder that passes over it."""

    def __str__(self) -> str:
        return f"{self.name} (line {self.line})"


def directive(text: str, name: str) -> str | None:
    found = re.search(rf"#[ \t]*{name}[ \t]*=[ \t]*(\S+)", text[: _directives_end(text)], re.IGNORECASE)
    return found[1] if found else None


def nanoseconds(duration: str) -> int:
    """Read a duration as Dockerfiles and Compose files have it, such as `1m30s`."""
    return round(sum(float(count) * _NANOSECONDS[unit] for count, unit in _DURATION.findall(duration)))


def without_syntax(text: str) -> str:
    """Drop the `# syntax=` directive, keeping the other directives and the numbers of the lines."""
    end = _directives_end(text)
    return re.sub(r"(?im)^[ \t]*#[ \t]*syntax.*\n", "", text[:end]) + "\n" + text[end:]


def instructions(text: str) -> Iterator[Instruction]:
    lines = text.split("\n")
    continued = re.compile(re.escape(directive(text, "escape") or "\\") + r"[ \t]*$")
    index, start, joined = 0, 0, ""
    while index < len(lines):
        line, index = lines[index], index + 1
        if line.lstrip()[:1] in ("", "#"):
            continue
        start = start if joined else index
        joined += continued.sub("", line)
        if continued.search(line):
            continue
        keyword, rest = (*joined.split(None, 1), "")[:2]
        joined, before = "", index
        if keyword.upper() in ("RUN", "COPY", "ADD", "ONBUILD"):
            for name in (found[2] for found in _QUOTED_OR_HEREDOC.finditer(rest) if found[2]):
                index = next((at + 1 for at in range(index, len(lines)) if lines[at].lstrip("\t") == name), index)
        yield Instruction(start, keyword.upper(), rest, index > before)


def base_images(text: str) -> list[str]:
    """Return the images that the stages start from, as they are written."""
    images, stages = [], {"scratch"}
    for step in instructions(text):
        if step.keyword == "FROM" and (words := [word for word in step.rest.split() if not word.startswith("--")]):
            images += [words[0]] if words[0].lower() not in stages else []
            stages.update(name.lower() for name in words[2:3])
    return list(dict.fromkeys(images))


def features(text: str) -> list[Feature]:
    """Return the first use of each."""
    found: dict[str, Feature] = {}
    for line, keyword, rest, has_heredoc in instructions(text):
        if has_heredoc:
            found.setdefault("<<", Feature("a here-document", line, _HEREDOC_TRIAL, trial_uses_it=True))
        for flag in itertools.takewhile(lambda word: word.startswith("--"), rest.split()):
            name = f"{keyword} {flag.partition('=')[0]}"
            if keyword in ("RUN", "COPY", "ADD") and name not in _CLASSIC_FLAGS:
                used = name.endswith("--link")
                # A later stage is parsed, but not built.
                step = (
                    f"{keyword} --link Dockerfile /"
                    if used
                    else f"COPY Dockerfile /\nFROM scratch\n{keyword} {flag} a b"
                )
                found.setdefault(name, Feature(f"`{name}`", line, f"FROM scratch AS trial\n{step}\n", used))
    return list(found.values())


def with_platform_arguments(text: str, build: Platform, target: Platform) -> tuple[str, dict[str, str]]:
    """Return a text and arguments that give the classic builder TARGETARCH and its kin, as BuildKit has them."""
    values = {
        f"{role}{name}": value
        for role, platform in (("BUILD", build), ("TARGET", target))
        for name, value in zip(("PLATFORM", "OS", "ARCH", "VARIANT"), (str(platform), *platform), strict=True)
    }
    steps = list(instructions(text))
    first_stage = next((index for index, step in enumerate(steps) if step.keyword == "FROM"), 0)
    outside_stages = " ".join(
        step.rest for index, step in enumerate(steps) if index < first_stage or step.keyword == "FROM"
    )
    declared = " ".join(step.rest for step in steps if step.keyword == "ARG")
    # The Dockerfile's own default beats an automatic value, but would not beat an argument.
    arguments = {name: value for name, value in values.items() if re.search(rf"(?<!\S){name}(?!\S)", declared)}
    undeclared = (
        f"ARG {name}={value}\n" for name, value in values.items() if re.search(rf"\$\{{?{name}\b", outside_stages)
    )
    end = _directives_end(text)
    return text[:end] + "".join(undeclared) + text[end:], arguments


def _directives_end(text: str) -> int:
    found = _DIRECTIVES.match(text)
    return found.end() if found else 0
