"""A result on its way from the worker to the controller, as JSON text on the test's report."""

from typing import Self

import pytest

from pytest_termbench.formats.protocol import Example
from pytest_termbench.values.base import Value
from pytest_termbench.values.record import Record, Transcript

_ATTRIBUTE = "termbench_parcel"


class Parcel(Value):
    record: Record
    transcript: Transcript = Transcript()
    example: str | None = None
    """In an audit, the example that was played."""
    should_pass: bool | None = None

    @classmethod
    def of(cls, example: Example | None, record: Record, transcript: Transcript) -> Self:
        if example is None:
            return cls(record=record, transcript=transcript)
        return cls(record=record, example=example.name, should_pass=example.passes)

    def attach_to(self, report: pytest.TestReport) -> None:
        setattr(report, _ATTRIBUTE, self.model_dump_json())

    @classmethod
    def take_from(cls, report: pytest.TestReport) -> Self | None:
        """Also removes it, as pytest keeps every report to the end."""
        text = vars(report).pop(_ATTRIBUTE, None)
        return None if text is None else cls.model_validate_json(text)

    @staticmethod
    def drop_from(report: pytest.TestReport) -> None:
        vars(report).pop(_ATTRIBUTE, None)
