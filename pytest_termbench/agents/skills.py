"""A task's skills: finding them in the workspace, and telling a model of them."""

import json
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from shlex import quote

import yaml

from pytest_termbench.agents.acting import has_acted
from pytest_termbench.agents.protocol import Assignment
from pytest_termbench.support.text import one_line
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.streams import StreamWorkspace

NONE_FOUND = "the task's skills_dir holds no folder with a SKILL.md, so the agent was given no skills"

_SECONDS = 120.0
_MOST_BYTES = 8 * 1024 * 1024
_LONGEST_DESCRIPTION = 1024
_READ = """\
cd -- {folder} 2>/dev/null || {{ [ ! -e {folder} ] && exit 0; cd -- {folder}; exit; }}
for file in "$PWD"/*/SKILL.md; do
  [ -f "$file" ] || continue
  printf '%s\\0' "$file"
  head -c 16384 "$file" | tr -d '\\000'
  [ "${{PIPESTATUS[*]}}" = "0 0" ] || exit
  printf '\\0'
done
"""
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n---", re.DOTALL)
_INTRODUCTION = """\
This task comes with skills, which are instructions for certain kinds of work. When one fits, read the file at its \
path and follow it. Paths in that file start at its folder."""


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    path: str
    """Of its SKILL.md, in the workspace."""


def find_skills(assignment: Assignment, workspace: StreamWorkspace) -> list[Skill]:
    """Return a skill for each folder of `skills_dir` that has a SKILL.md."""
    if not assignment.skills_dir:
        return []
    listing = bytearray()

    def take(stream: str, data: bytes) -> None:
        listing.extend(data[: _MOST_BYTES - len(listing)] if stream == "stdout" else b"")

    result = workspace.run(_READ.format(folder=quote(assignment.skills_dir)), timeout=_SECONDS, on_output=take)
    if result.exit_code != 0 and not has_acted(assignment):
        cause = result.stderr.decode(errors="replace").strip()
        raise AttemptError(Stop.SETUP_FAILED, f"cannot read the skills in {assignment.skills_dir}: {cause}")
    fields = listing.split(b"\0")
    return [_read_skill(path, text) for path, text in zip(fields[::2], fields[1::2], strict=False)]


def tell_skills(skills: Sequence[Skill]) -> str:
    """Return the words that tell a model of the skills. A change here can change scores."""
    lines = [json.dumps(vars(skill), ensure_ascii=False) for skill in skills]
    return "\n".join([_INTRODUCTION, *lines]) if skills else ""


def _read_skill(path: bytearray, data: bytearray) -> Skill:
    """Read the front matter. A skill that has none goes by its folder's name."""
    # UTF-16 has lost its NULs on the way, which leaves ASCII as it is.
    text = data.removeprefix(b"\xff\xfe").removeprefix(b"\xfe\xff").decode("utf-8-sig", errors="replace")
    found = _FRONT_MATTER.match(text.replace("\r\n", "\n"))
    fields, file = _fields(found[1] if found else ""), path.decode(errors="replace")
    name = fields.get("name") or posixpath.basename(posixpath.dirname(file))
    return Skill(one_line(name), one_line(fields.get("description", ""), _LONGEST_DESCRIPTION), file)


def _fields(front_matter: str) -> dict[str, str]:
    try:
        data = yaml.load(front_matter, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):  # Descriptions often hold a colon with no quotes, which programs take.
        data = dict(re.findall(r"^(\w+):[ \t]*(.*)", front_matter, re.MULTILINE))
    return {key: value for key, value in data.items() if isinstance(value, str)} if isinstance(data, dict) else {}
