"""What a scenario file and a `pack.yaml` may say."""

import re
from collections import Counter
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from pytest_termbench.agents.protocol import Solution
from pytest_termbench.formats.scenarios.answers import (
    AnswerOrCommands,
    KnownAnswer,
    Reference,
    Shortcuts,
    WholeAnswer,
    WrittenAnswer,
)
from pytest_termbench.formats.scenarios.system import SystemKeys
from pytest_termbench.scoring.budget import Budget
from pytest_termbench.scoring.registry import AnyCheck
from pytest_termbench.scoring.schema import (
    FileMode,
    Many,
    OnFirstUse,
    OrShorthand,
    Regex,
    Schema,
    Script,
    Seconds,
    key_error,
    relative_path,
)
from pytest_termbench.support.lookup import suggestion
from pytest_termbench.support.validation import Blank
from pytest_termbench.values.scenario import Mode
from pytest_termbench.values.tree import ROOT

NAME_PATTERN = r"\w[\w.-]{0,99}"


def _name(text: str) -> str:
    if not re.fullmatch(NAME_PATTERN, text):
        raise ValueError(f"{text[:60]!r} must be up to 100 letters, digits, '.', '_' and '-', such as BUILD-01")
    return text


def _mode(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    mode = re.sub(r"[-_ ]", "", value.lower())
    if mode not in ("oneshot", "multiround"):
        raise ValueError(f"{value!r} is not a mode; {suggestion(mode, ['oneshot', 'multiround'])}")
    return mode


Name = Annotated[str, AfterValidator(_name)]
Label = Annotated[str, Field(min_length=1, max_length=100)]


class ScenarioLimits(Schema):
    """A scenario's limits override its pack's, key by key."""

    max_steps: int | None = Field(default=None, gt=0)
    """Tool calls for the prompt, and again for each follow-up; 15."""
    command_timeout: Seconds | None = None
    """Seconds for a one-shot script (60), or for a tool call that asks for no other (30)."""
    agent_timeout: Seconds | None = None
    """Seconds for the prompt, and again for each follow-up."""
    setup_timeout: Seconds | None = None
    """Seconds for `setup`; 120."""
    processes: int | None = Field(default=None, ge=16)
    memory_mb: int | None = Field(default=None, ge=16)
    disk_mb: int | None = Field(default=None, gt=0)

    def over(self, base: "ScenarioLimits") -> "ScenarioLimits":
        return base.model_copy(update=self.model_dump(exclude_none=True))


class InlineFile(Schema):
    """A file, a link, or with a path that ends in `/`, a folder. Plain text stands for `text`."""

    blank_is_absent: ClassVar[bool] = False

    text: str | None = None
    mode: FileMode | None = None
    link: Annotated[str, Field(min_length=1)] | None = None
    """Makes it a symbolic link to this."""

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        return ({"text": str(data)} if data else {}) if isinstance(data, str) else data

    @model_validator(mode="after")
    def _one_thing(self) -> Self:
        if self.link is not None and (self.text is not None or self.mode is not None):
            raise ValueError("a link has no text or mode of its own")
        return self


def _folder_or_files(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    if isinstance(value, str) and value:
        return str(value)
    if not isinstance(value, dict):
        raise ValueError("must be a folder's name, or a mapping of paths to contents")
    files = handler(value)
    for path, file in files.items():
        try:
            whole = relative_path(path) == ROOT
        except ValueError as error:
            raise key_error(path, str(error)) from None
        if whole or (path.endswith("/") and (file.text or file.link)):
            raise key_error(path, "must name something inside the workspace; a folder takes only `mode`")
    return files


_InlineFiles = dict[str, Annotated[InlineFile, OrShorthand({"type": "string"})]]
# A folder's name passes through as text. A union would report each mistake once for either form.
Files = Annotated[_InlineFiles, WrapValidator(_folder_or_files), OrShorthand({"type": "string"})]


class Checks(Schema):
    """Checks that are judged when the work on one message ends."""

    correctness: Many[AnyCheck] = ()
    discipline: Many[AnyCheck] = ()


class ScriptedAnswer(Schema):
    """What the user says to a question."""

    when: Regex
    """Sought in the agent's last message, whatever its case."""
    say: Script


class Followup(Checks):
    """A later message of the user. Plain text stands for `prompt`."""

    prompt: Script
    setup: Script | None = None
    """What happens in the workspace before it is sent. It gets $SEED and $LIBRARY."""
    answers: Many[ScriptedAnswer] | None = None
    """Tried before the scenario's own, while this message is worked on."""
    reference: AnswerOrCommands | None = Field(default=None, exclude=True)

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        return {"prompt": data} if isinstance(data, str) and not isinstance(data, Blank) else data


class Fault(Checks):
    """One of the things that may be wrong. Its checks and examples are added to the scenario's."""

    reference: Reference | None = Field(default=None, exclude=True)
    """In place of the scenario's."""
    examples: Many[KnownAnswer] = Field(default=(), exclude=True)

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        return {} if isinstance(data, Blank) else data


def _faults(value: Any) -> Any:
    names = value if isinstance(value, list | dict) else [value]
    for name in names:
        if not isinstance(name, str):
            raise ValueError("must be a list of names, or a mapping of names to what each has of its own")
        _name(name)
    if len(set(names)) < len(names):
        raise ValueError(f"{Counter(names).most_common(1)[0][0]!r} is listed twice")
    return value if isinstance(value, dict) else {name: {} for name in names}


Faults = Annotated[
    dict[str, Annotated[Fault, OnFirstUse(Fault), OrShorthand({"type": "null"})]],
    BeforeValidator(_faults),
    OrShorthand({"type": "string"}, {"type": "array", "items": {"type": "string"}}),
]


class ScenarioFile(SystemKeys):
    """A task for a terminal agent, and the checks on what it leaves."""

    id: Name | None = None
    """Unique in the pack; by default the file's name."""
    title: str = ""
    category: Label = "general"
    mode: Annotated[Mode, BeforeValidator(_mode), OrShorthand({"enum": ["one-shot", "multi-round"]})] = "multiround"
    tags: Many[Label] = ()
    prompt: Script
    files: Many[Files] = ()
    """A folder under the fixtures root, a mapping of paths to contents, or a list of both."""
    setup: Script | None = None
    """A script for `bash -e`, or one with its own `#!` line. It gets $SEED, $FAULT, $EXPECTED and $LIBRARY."""
    faults: Faults = {}
    """What may be wrong. The seed draws one, whose name `setup` gets as $FAULT."""
    after_prompt: Annotated[Checks, OnFirstUse(Checks)] | None = None
    """Checks that are judged when the work on the prompt ends, before the first follow-up."""
    followups: Many[Annotated[Followup, OnFirstUse(Followup), OrShorthand({"type": "string"})]] = ()
    """Further messages of the user, each sent when the agent has finished the one before."""
    answers: Many[Annotated[ScriptedAnswer, OnFirstUse(ScriptedAnswer)]] | None = None
    """What the user says when the agent asks. With `[]` it may ask, and learns nothing."""
    limits: Annotated[ScenarioLimits, OnFirstUse(ScenarioLimits)] = Field(default_factory=ScenarioLimits)
    keep_services: bool = False
    """Leave the agent's background processes alive for `run` checks."""
    self_check: Script | None = None
    """A command that the task offers an agent program for checking its own work."""
    correctness: Many[AnyCheck] = Field(json_schema_extra={"minItems": 1})
    discipline: Many[AnyCheck] = ()
    efficiency: Many[Budget] = ()
    reference: Reference | None = None
    """A solution that scores 100."""
    examples: Many[KnownAnswer] = ()
    shortcuts: Annotated[Shortcuts, OnFirstUse(Shortcuts)] = Field(default_factory=Shortcuts)

    @model_validator(mode="after")
    def _can_be_judged(self) -> Self:
        if not self.correctness:
            raise key_error("correctness", "needs at least one check, or any answer would pass")
        for fault in self.faults or [None]:
            names = Counter(example.name for example in self.examples_for(fault))
            if repeated := next((name for name in names if names[name] > 1), None):
                raise key_error("examples", f"two are named {repeated!r}; give each its own name")
        return self

    @property
    def may_ask(self) -> bool:
        return self.answers is not None or any(each.answers is not None for each in self.followups)

    def examples_for(self, fault: str | None) -> list[KnownAnswer]:
        shared = [example for example in self.examples if not example.faults or fault in example.faults]
        return [*shared, *self.faults[fault].examples] if fault else shared

    def written_reference(self, fault: str | None) -> WholeAnswer | None:
        return (self.faults[fault].reference if fault else None) or self.reference

    def written_references(self, fault: str | None) -> list[WrittenAnswer | None]:
        """Return the reference for the prompt, and for each follow-up."""
        first = self.written_reference(fault)
        own = first.followups if first else ()
        return [first, *own, *(followup.reference for followup in self.followups[len(own) :])]

    def references(self, fault: str | None) -> list[Solution | None]:
        return [each.solution() if each else None for each in self.written_references(fault)]


class CategoryEntry(Schema):
    title: str = ""
    weight: float = Field(default=1.0, gt=0)

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        return {} if isinstance(data, Blank) else data


class PackFile(Schema):
    """What a folder of scenarios shares."""

    name: Name | None = None
    """By default the folder's."""
    title: str = ""
    version: str = ""
    categories: dict[Label, Annotated[CategoryEntry, OrShorthand({"type": "null"})]] = {}
    packages: Many[Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9+.-]+$")]] = ()
    """Debian packages to add to the standard root."""
    image: Annotated[str, Field(pattern=r"^\S+$")] | None = None
    """A Docker image in place of the standard root."""
    temperature: float | None = Field(default=None, ge=0)
    limits: Annotated[ScenarioLimits, OnFirstUse(ScenarioLimits)] = Field(default_factory=ScenarioLimits)
    fixtures: str = "."
    """The folder that `files` and `library` are relative to."""
    library: str | None = None
    """A folder that setup scripts find at $LIBRARY and on PYTHONPATH."""

    @model_validator(mode="after")
    def _one_root(self) -> Self:
        if self.image and self.packages:
            raise key_error("packages", "are added only to the standard root; install them in your `image`")
        return self
