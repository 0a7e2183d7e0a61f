"""The exits by which text leaves a test: its reports, logs, warnings and uncaptured output.

Secrets are hidden and control codes spelt out here, whoever wrote the text: we, a library, or the user's own assertion.
The terminal, JUnit and the JSON report are all made from these. Tests that do not use a workspace are left alone.
"""

import dataclasses
import logging
import operator
import re
import sys
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO, cast

import pytest

from pytest_termbench.plugin.worker import JOBS
from pytest_termbench.support.secrets import Secrets
from pytest_termbench.support.text import printable

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_NAMES_THE_TEST = frozenset({"nodeid", "location", "keywords"})


class Cleaner:
    def __init__(self, config: pytest.Config, secrets: Secrets) -> None:
        self._secrets = secrets
        self._config = config
        self._capture = config.getoption("capture", "no")
        self._ours: str | None = None
        """The node id of the test that is running, or ran last, if it uses a workspace."""
        self._any_was_ours = False

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_finish(self) -> Generator[None]:
        with self._clean_logs():  # The preflight's.
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self) -> Generator[None]:
        for plugin in self._config.pluginmanager.get_plugins() if self._any_was_ours else ():
            if properties := vars(plugin).get("global_properties") if hasattr(plugin, "__dict__") else None:
                properties[:] = self._clean_all(properties, set())  # JUnit's, which no report carries.
        with self._clean_logs():  # The upload's.
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        jobs = self._config.stash.get(JOBS, None)
        with self._clean_logs(only_if=lambda: jobs.is_running) if jobs else nullcontext():  # Also between two tests.
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._ours = item.nodeid if "bench_attempt" in getattr(item, "fixturenames", ()) else None
        with ExitStack() as stack:
            if self._ours:
                self._any_was_ours = True
                stack.enter_context(self._clean_logs())
            if self._ours and self._capture == "no":
                stack.enter_context(self._clean_streams())
            return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None]:
        """Stand in front of the streams that `--capture=tee-sys` puts in place for each phase."""
        with self._clean_streams() if self._ours and self._capture == "tee-sys" else nullcontext():
            return (yield)

    pytest_runtest_setup = pytest_runtest_teardown = pytest_runtest_call

    @pytest.hookimpl(tryfirst=True)
    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if self._ours:  # The reason given to `pytest.exit`.
            excinfo.value.args = self._clean_all(excinfo.value.args, set())

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        if report.nodeid == self._ours:
            report.user_properties = list(map(self._as_junit_writes, report.user_properties))
            for name, value in vars(report).items():
                if name.lstrip("_") not in _NAMES_THE_TEST and name != "_id":
                    vars(report)[name] = self._clean_all(value, set())
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage, nodeid: str) -> None:
        if nodeid == self._ours and isinstance(warning_message.message, Warning):
            warning_message.message.args = self._clean_all(warning_message.message.args, set())

    @pytest.hookimpl(optionalhook=True, trylast=True)
    def pytest_json_modifyreport(self, json_report: dict[str, Any]) -> None:
        """Clean our summary, and hide secrets in what other plugins have added, such as a URL in the metadata."""
        self._clean_all(json_report.get("termbench"), set())
        json_report.update(self._secrets.hide_in(json_report))

    def clean(self, text: str) -> str:
        # pytest colours the differences that it finds, in the assertion's own message.
        return printable(self._secrets.hide(_COLOUR.sub("", text) if "\x1b" in text else text))

    def _as_junit_writes(self, pair: tuple[str, object]) -> tuple[str, object]:
        """Turn a property into its `str` if that needs cleaning. JUnit writes it so, whatever its type."""
        name, value = pair
        if isinstance(value, (dict, list)) or self.clean(str(value)) == str(value):
            return pair if type(pair) is tuple else (name, value)
        return name, str(value)

    def _clean_all(self, value: Any, seen: set[int]) -> Any:
        """Clean every text in `value`, which may be a tree of pytest's or another plugin's objects."""
        if isinstance(value, str):
            return value if (cleaned := self.clean(value)) == value else cleaned
        if type(value) in (list, tuple):
            # The same object if it is clean, as pytest keeps every report and they share their properties.
            parts = [self._clean_all(item, seen) for item in value]
            return value if all(map(operator.is_, parts, value)) else type(value)(parts)
        if value is None or isinstance(value, (int, float)) or id(value) in seen:
            return value
        seen.add(id(value))
        is_a_report_part = type(value).__module__.startswith("_pytest") and not isinstance(value, type)
        fields = value if isinstance(value, dict) else getattr(value, "__dict__", {}) if is_a_report_part else {}
        items = {self._clean_all(name, seen): self._clean_all(item, seen) for name, item in fields.items()}
        if items.keys() != fields.keys():
            fields.clear()
        fields.update(items)
        if is_a_report_part and dataclasses.is_dataclass(value) and not fields:  # With slots, as a subtest's name has.
            for field in dataclasses.fields(value):
                object.__setattr__(value, field.name, self._clean_all(getattr(value, field.name), seen))
        return value

    @contextmanager
    def _clean_streams(self) -> Iterator[None]:
        out, err = (cast(TextIO, _CleanStream(stream, self)) for stream in (sys.stdout, sys.stderr))
        with redirect_stdout(out), redirect_stderr(err):
            yield

    @contextmanager
    def _clean_logs(self, only_if: Callable[[], bool] = lambda: True) -> Iterator[None]:
        """Clean each record as it is made, and so for every handler: captured, live and in a file."""
        make_record = logging.getLogRecordFactory()

        def make_clean_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
            record = make_record(*args, **kwargs)
            if not only_if():
                return record
            with suppress(TypeError, ValueError):  # Its handler reports a message that cannot be formatted.
                if (cleaned := self.clean(message := record.getMessage())) != message:
                    record.msg, record.args = cleaned, ()
            if record.exc_info:
                record.exc_text = self.clean(logging.Formatter().formatException(record.exc_info))
            return record

        logging.setLogRecordFactory(make_clean_record)
        try:
            yield
        finally:
            if logging.getLogRecordFactory() is make_clean_record:
                logging.setLogRecordFactory(make_record)


class _CleanStream:
    """Stands in front of a text stream."""

    def __init__(self, stream: TextIO, cleaner: Cleaner) -> None:
        self._stream, self._cleaner = stream, cleaner

    def write(self, text: str) -> int:
        self._stream.write(self._cleaner.clean(text))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
