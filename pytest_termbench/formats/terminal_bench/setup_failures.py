"""Signs in a verifier's output that it never got as far as its tests."""

import re
from dataclasses import dataclass

_TESTS_RAN = re.compile(
    r"\d (?:passed|failed|errors?)\b.{0,200} in [\d.]+ ?s|^Ran \d+ tests? in|test session starts", re.M
)
_DOWNLOAD_FAILED = re.compile(
    r"Could not resolve (?:host|')|Temporary failure (?:in name resolution|resolving)|Name or service not known"
    r"|Network is unreachable|Failed to (?:fetch|download)|No matching distribution found|Unable to locate package"
    r"|unable to resolve host|The requested URL returned error|curl: \((?:35|60)\)|npm (?:ERR!|error) network"
    r"|Failed to connect to (?!localhost|127\.|::1)",
    re.IGNORECASE,
)
_INSTALLER_FAILED = re.compile(
    r"^failed: .*\b(?:(?:apt(?:-get)?|apk|dnf|yum|pip3?|uv|conda|npm|pnpm|yarn|gem|cargo|go) .*\b"
    r"(?:install|update|add|sync|ci|fetch|download)\b|uvx |(?:curl|wget|git clone) .*https://)",
    re.MULTILINE,
)
_RUNNER_MISSING = re.compile(
    r"\b(uvx?|pytest|python3?|pip3?|curl|wget|npm|npx|node|bats): (?:command )?not found"
    r"|No module named '?(pytest|pip)\b|^(?:error:| +\u00d7) Failed to (?:fetch|download)",
    re.MULTILINE,
)


@dataclass(frozen=True)
class SetupFailure:
    line: str
    stopped_the_tests: bool
    """False where a download failed, but the script went on to give a reward."""


def find_setup_failure(output: str, prompt: str, *, left_reward: bool) -> SetupFailure | None:
    """Return the first sign in a verifier's output that a download failed or a tool was missing, unless tests ran."""
    if _TESTS_RAN.search(output):
        return None
    download, missing = _DOWNLOAD_FAILED.search(output), _RUNNER_MISSING.search(output)
    if download:
        return SetupFailure(_line(output, download), stopped_the_tests=bool(missing) or not left_reward)
    if missing:
        # A tool that the task speaks of may be missing because installing it was the work.
        tool = (missing[1] or missing[2] or "").rstrip("3")
        return SetupFailure(_line(output, missing), not tool or not re.search(rf"\b{tool}", prompt, re.IGNORECASE))
    installer = _INSTALLER_FAILED.search(output)
    return SetupFailure(_line(output, installer), stopped_the_tests=False) if installer else None


def _line(output: str, match: re.Match[str]) -> str:
    return output[output.rfind("\n", 0, match.start()) + 1 :].partition("\n")[0].strip()[:300]
