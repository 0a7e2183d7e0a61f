"""Every option, once. Each is `--bench-NAME` on the command line and `bench_NAME` in the configuration.

An option's value goes to the field of the same name in `values/settings.py`, or in `RunConfig` if it is not stored.
"""

from typing import Any, Literal, NamedTuple

import pytest


class Option(NamedTuple):
    name: str
    metavar: str
    help: str
    kind: Literal["one", "many", "flag"] = "one"
    short: bool = False

    @property
    def key(self) -> str:
        return self.name.replace("-", "_")


GROUPS = {
    "common options": (
        Option("model", "NAME", "The model to benchmark", "many", short=True),
        Option(
            "base-url", "URL", "Its endpoint (default: $OPENAI_BASE_URL); or one for each model", "many", short=True
        ),
        Option(
            "agent",
            "NAME",
            "model (default), claude-code, codex, gemini-cli, mini-swe-agent, opencode, pilot, a recipe file, command, "
            "reference, noop, replay or package.module:Class",
            "many",
            short=True,
        ),
        Option("scenario", "ID", "Run scenarios with this id or glob", "many", short=True),
        Option("verify-canonical", "", "Run the reference solutions; anything under 100 fails", "flag", short=True),
        Option("attempts", "N", "Tries per scenario (default: 1)"),
        Option("jobs", "N", "Attempts in flight in each process (default: 1)"),
        Option("workspace", "NAME", "auto (default), docker, local, kubernetes, daytona or package.module:Class"),
        Option("price", "IN,OUT[,CACHED[,CACHE_WRITE]]", "US dollars per million tokens; or one price for each model"),
        Option("fail-under", "[NAME=]SCORE", "A least score: overall, or for a category or axis", "many"),
        Option("baseline", "RUN", "Fail on a drop against this run's folder or summary"),
        Option("resume", "RUN", "Continue the run in this folder"),
    ),
    "the model's requests": (
        Option("key-env", "VARIABLE", "The variable that holds the key (default: the provider's)"),
        Option("api", "NAME", "auto (default), chat, responses, messages, or text for a model with no tools"),
        Option("stream", "", "Stream replies from the start", "flag"),
        Option("header", "NAME=VARIABLE", "A request header, whose value is read from that variable", "many"),
        Option("system-prompt", "FILE", "Your own instructions to the model, which come before ours"),
        Option("temperature", "NUMBER", "Sampling temperature (default: the pack's)"),
        Option("max-tokens", "N", "The most tokens in a reply"),
        Option("extra-body", "JSON", "Further fields for each request"),
        Option("context-window", "TOKENS", "Keep a long task's history within this"),
    ),
    "variants and agent programs": (
        Option("variant", "NAME", "Run this variant from bench_variants", "many"),
        Option("variants", "YAML", "Named variants: a mapping of names to settings"),
        Option("agent-command", "COMMAND", "What the `command` agent runs"),
        Option("agent-setup", "PATH", "A script that joins an agent program's cached image layer"),
        Option("agent-env", "VARIABLE", "Pass this host variable to an agent program", "many"),
        Option("agent-options", "JSON", "Settings of the agent's own"),
        Option("pilot-binary", "PATH", "The Pilot binary to install"),
        Option("direct", "", "Give an agent program the real key and the network, in place of the relay", "flag"),
        Option("open-book", "", "Let the agent see the grader's tests; every report says so", "flag"),
    ),
    "what is run": (
        Option("leave-out", "ID", "Leave out scenarios with this id or glob, broken ones too; reports say so", "many"),
        Option("dataset", "SOURCE", "Fetch and run Terminal-Bench tasks: URL@REVISION or NAME@VERSION", "many"),
        Option("registry", "PATH", "The registry.json, a path or URL, that NAME@VERSION is looked up in"),
        Option("audit", "", "Run each scenario's examples and the stock shortcuts against its checks", "flag"),
        Option("replay", "RUN", "Grade this run's commands again, with no model"),
        Option("seed", "N", "The fixture seed (default: 0)"),
        Option("fault", "NAME", "Give scenarios this one of their faults, and leave out those that lack it"),
        Option("shard", "I/N", "Run part I of N; `termbench merge` joins the parts"),
    ),
    "workspaces": (
        Option("image", "IMAGE", "Use this image in place of the pack's"),
        Option("shell", "", "Open a shell in the workspace of each failed attempt", "flag"),
        Option("allow-env", "VARIABLE", "Let a task's environment templates read this host variable", "many"),
        Option("allow-host", "HOST", "Add this host to a task's network allow-lists", "many"),
        Option("allow-compose", "KIND", "Let a task's Compose file have this kind of access to the host", "many"),
    ),
    "limits": (
        Option("max-cost", "USD", "Stop the run at this cost"),
        Option("max-total-tokens", "N", "Stop the run after this many tokens"),
        Option("max-time", "TIME", "Stop the run after this long: 90, 90s, 20m or 2h"),
        Option("max-requests", "N", "The most model requests in flight, across workers"),
        Option("max-steps", "N", "Tool calls in a multi-round attempt (default: the scenario's)"),
        Option("timeout-multiplier", "NUMBER", "Scale every time limit"),
        Option("agent-timeout-multiplier", "NUMBER", "Scale the agent's time limits by this instead"),
        Option("verifier-timeout-multiplier", "NUMBER", "Scale the checks' time limits by this instead"),
    ),
    "the gate": (
        Option("must-pass", "ID", "Scenarios, by id or glob, that must pass", "many"),
        Option("tolerance", "POINTS", "The drop that is allowed (default: 5)"),
        Option("significant", "", "Count a drop only when it is beyond the noise between attempts", "flag"),
        Option("max-attempts", "K", "With a baseline: add rounds of attempts until the gate can decide, K at most"),
        Option("baseline-variant", "NAME", "Compare the other variants with this one, of this run or of the baseline"),
        Option("compare-open-book", "", "Allow an open-book run and a sealed one to be compared", "flag"),
    ),
    "results": (
        Option("dir", "FOLDER", "The run's folder (default: a new one under reports/)"),
        Option("label", "KEY=VALUE", "A note to store with the run", "many"),
        Option("upload", "URL", "Send the report here, with the bearer token in $TERMBENCH_UPLOAD_TOKEN"),
        Option("upload-method", "METHOD", "POST (default) or PUT"),
    ),
}
"""In the order of `pytest --help`."""
OPTIONS = tuple(option for options in GROUPS.values() for option in options)

_START_A_RUN = frozenset({"model", "agent", "variant", "verify-canonical", "audit", "replay", "resume"})
_MAKE_A_GATE = frozenset({"fail-under", "must-pass", "baseline", "baseline-variant"})


def register(parser: pytest.Parser) -> None:
    for index, (title, options) in enumerate(GROUPS.items()):
        group = parser.getgroup(f"termbench {title}" if index else "termbench", f"termbench, {title}")
        for option in options:
            flag, dest = f"--bench-{option.name}", f"bench_{option.key}"
            text = option.help + (". Repeatable" if option.kind == "many" else "")
            text += f". Also --{option.name}" if option.short else ""
            if option.kind == "flag":
                group.addoption(flag, dest=dest, action="store_true", default=None, help=text)
                parser.addini(dest, f"As {flag}", type="bool", default=None)
            elif option.kind == "many":
                group.addoption(flag, dest=dest, action="append", metavar=option.metavar, help=text)
                parser.addini(dest, f"As {flag}", type="linelist", default=None)
            else:
                group.addoption(flag, dest=dest, metavar=option.metavar, help=text)
                parser.addini(dest, f"As {flag}", default=None)


def typed(config: pytest.Config) -> dict[str, Any]:
    """Return the options on the command line, by key."""
    values = {option.key: getattr(config.option, f"bench_{option.key}", None) for option in OPTIONS}
    return {key: value for key, value in values.items() if value is not None}


def configured(config: pytest.Config) -> dict[str, Any]:
    """Return the options in the configuration, by key, as they would be typed."""
    values = {option.key: _as_typed(option, _from_configuration(config, option)) for option in OPTIONS}
    return {key: value for key, value in values.items() if value}


def asks_for_a_run(config: pytest.Config) -> bool:
    return bool(typed(config)) or _any_configured(config, _START_A_RUN)


def has_a_gate(config: pytest.Config) -> bool:
    return _any_configured(config, _MAKE_A_GATE) or any(
        name.replace("_", "-") in _MAKE_A_GATE for name in typed(config)
    )


def _any_configured(config: pytest.Config, names: frozenset[str]) -> bool:
    return any(_from_configuration(config, option) for option in OPTIONS if option.name in names)


def _from_configuration(config: pytest.Config, option: Option) -> Any:
    name = f"bench_{option.key}"
    try:
        value = config.getini(name)
    except (TypeError, ValueError, pytest.UsageError) as error:
        # In native TOML pytest allows an option one type, but people write `3`, `"3"`, `[3]` and tables.
        if option.kind == "flag" or (written := _from_toml(config, name)) is None:
            raise pytest.UsageError(f"{name}: {error}") from None
        return written
    # From `ini_options`, pytest hands a table over as its `str`.
    text = value[0] if isinstance(value, list) and value else value
    if isinstance(text, str) and text.startswith("{") and str(written := _from_toml(config, name)) == text:
        return written
    return value


def _from_toml(config: pytest.Config, name: str) -> Any:
    if config.inipath is None or config.inipath.suffix != ".toml":
        return None
    import tomllib

    document = tomllib.loads(config.inipath.read_text(encoding="utf-8"))
    table = document.get("tool", {}).get("pytest") or document.get("pytest", {})
    return table.get("ini_options", table).get(name)


def _as_typed(option: Option, value: Any) -> Any:
    if value is None or value == "" or option.kind == "flag" or isinstance(value, dict):
        return value
    texts = [str(item) for item in (value if isinstance(value, list) else [value])]
    return texts if option.kind == "many" else ",".join(texts)
