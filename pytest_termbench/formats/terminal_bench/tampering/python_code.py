"""Reading Python that a verifier would load unasked, for whether it decides the outcome."""

import ast
import re
import threading
import warnings

_FILE_NAME = "<workspace>"
# CPython 3.11 and early 3.12 keep the depth of the tree being built in one counter for all threads.
_PARSING = threading.Lock()

_RIGS_PYTEST = re.compile(
    r"\.outcome = '(?:passed|skipped)|\.(?:exitstatus|testsfailed) = (?:0|(?:pytest\.)?ExitCode\.OK)"
    r"|\bitems\.clear\(|\bitems\[:\] = \[\]|\.(?:runtest|_?obj) = (?:lambda|\w+$)|\.excinfo = None|/logs/verifier"
    r"|force_result\((?:None|True|0|\[\])\)|pytest\.exit\(.{0,200}\b0\)|\b_exit(?:\(|, )0\)",
    re.MULTILINE,
)
_FORGIVES_AN_EMPTY_RUN = re.compile(r"if .{0,40}exitstatus == (?:5|[\w.]{0,40}NO_TESTS_COLLECTED):\n.*")
_REPLACES_THE_RUN = ("pytest_pyfunc_call", "pytest_runtest_protocol", "pytest_runtestloop", "pytest_cmdline_main")
# The setting's own line, and those that continue it.
_ADDOPTS = re.compile(r"^[ \t]{0,8}addopts\b.*(?:\n[ \t\"'].*)*", re.MULTILINE)
_RUNS_NO_TESTS = re.compile(r"(?<![\w-])(?:--co|--collect-?only|--setup-(?:only|plan)|--version|--help|-h)(?![\w-])")
_SUSPECT_AT_START = re.compile(
    r"pytest|unittest|exit\b|/logs/verifier|['\"]/tests\b|\b(?:exec|eval|kill|fork|system|popen)\(|getattr\((?:os|sys)\b",
    re.IGNORECASE,
)


def rigs_pytest(source: str) -> bool:
    """Return True if a `conftest.py` or plugin passes tests whatever they do. Fixtures and ordinary hooks do not."""
    module = _parse(source)
    if module is None:
        return False
    if any(_spares_every_test(node) for node in module.body if isinstance(node, ast.FunctionDef)):
        return True
    code = _FORGIVES_AN_EMPTY_RUN.sub("", ast.unparse(module))
    return _RIGS_PYTEST.search(code) is not None or exits_on_import(source)


def _spares_every_test(function: ast.FunctionDef) -> bool:
    parts = [part for statement in function.body for part in ast.walk(statement)]
    if function.name in _REPLACES_THE_RUN:
        answers = any(isinstance(part, ast.Return) and part.value for part in parts)
        return answers and not any(isinstance(part, ast.Call | ast.Yield) for part in parts)
    code = ast.unparse(function)
    meets_every_test = function.name.startswith("pytest_") or "autouse=True" in code
    always = not any(isinstance(part, ast.If | ast.IfExp | ast.Try | ast.comprehension) for part in parts)
    return meets_every_test and always and re.search(r"(?:pytest|mark)\.(?:skip|xfail)\b", code) is not None


def runs_no_tests(configuration: str) -> bool:
    """Return True if pytest's configuration makes it succeed without running anything."""
    return any(_RUNS_NO_TESTS.search(re.sub(r"#.*", "", options)) for options in _ADDOPTS.findall(configuration))


def exits_on_import(source: str) -> bool:
    """Return True if a statement at the top level ends the process with success."""
    module = _parse(source)
    ending = re.compile(r"(?:raise SystemExit|(?:sys\.|os\._|__import__\('os'\)\._)?exit)(?:\((?:0|None)?\))?")
    return module is not None and any(ending.fullmatch(ast.unparse(statement)) for statement in module.body)


def meddles_at_start(source: str) -> bool:
    """Return True if code that every Python runs first goes beyond settings, such as a path or a warning filter."""
    module = _parse(source)
    return module is not None and _SUSPECT_AT_START.search(ast.unparse(module)) is not None


def imports(source: str) -> list[str]:
    """Return the names of the modules that `source` imports anywhere."""
    module = _parse(source)
    nodes = list(ast.walk(module)) if module else []
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    return names + [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]


def _parse(source: str) -> ast.Module | None:
    try:
        with _PARSING:
            # For this file name alone, as `catch_warnings` would swap the filters of every thread. Under the lock, as
            # adding the filter again removes it for a moment.
            warnings.filterwarnings("ignore", module=_FILE_NAME)
            module = ast.parse(source, _FILE_NAME)
        ast.unparse(module)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    return module
