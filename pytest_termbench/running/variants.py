"""From options to the things under test."""

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytest_termbench.agents.registry import NEED_NO_MODEL
from pytest_termbench.reporting.run import load_run
from pytest_termbench.running.option_values import build, interpret
from pytest_termbench.support.lookup import suggestion
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.settings import Variant

_NAMING = frozenset({"name", "agent", "recipe", "model", "base_url"})


def shared_fields(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return what the options say of every variant that does not say otherwise."""
    shared = {key: options[key] for key in Variant.model_fields.keys() - _NAMING if key in options}
    if urls := options.get("base_url"):
        shared["base_url"] = urls[-1]
    return shared


def build_variants(options: Mapping[str, Any], root: Path) -> tuple[Variant, ...]:
    """Make the named variants that were asked for, and one for each agent with each model."""
    if options.get("verify_canonical"):
        return (Variant(name="reference", agent="reference"),)
    models = _models(options)
    named = {name: _definition(name, options, root) for name in options.get("variant", ())}
    variants = [each for name, own in named.items() for each in _named(name, own, models, options)]
    # Models that a named variant has taken do not run by themselves as well.
    taken = any(_lacks_a_model(own) for own in named.values())
    default_agents = ["replay"] if "replay" in options else ["model"] if models and not taken else []
    for agent in dict.fromkeys(options.get("agent", default_agents)):
        variants += _of_agent(agent, models, options)
    for name, count in Counter(variant.name for variant in variants).items():
        if count > 1:
            raise InputError(f"{count} variants are named {name!r}; give each a name of its own in bench_variants")
    return tuple(variants)


def agent_fields(agent: str) -> dict[str, str]:
    """Return what a variant holds of one value of `--agent`. A recipe's folder is no part of what is under test."""
    return {"agent": os.path.basename(agent), "recipe": agent} if os.path.isabs(agent) else {"agent": agent}


def _models(options: Mapping[str, Any]) -> list[dict[str, Any]]:
    """List the models, each with its own URL and price where there is one for each."""
    names, urls = options.get("model", []), options.get("base_url", [])
    models = [{"model": name} for name in names]
    if len(names) > 1 and len(urls) > 1:
        if len(urls) != len(names):
            raise InputError(f"{len(names)} models but {len(urls)} base URLs; give one URL for all, or one for each")
        models = [model | {"base_url": url} for model, url in zip(models, urls, strict=True)]
    elif "prices" not in options:
        return [{"model": name} for name in dict.fromkeys(names)]
    if "prices" in options:
        models = [model | {"price": price} for model, price in zip(models, options["prices"], strict=True)]
    return models


def _of_agent(agent: str, models: list[dict[str, Any]], options: Mapping[str, Any]) -> list[Variant]:
    if agent == "replay":
        return _replayed(options)
    if agent in NEED_NO_MODEL:
        return [Variant(name=agent, agent=agent)]
    if agent == "model" and not models:
        raise InputError("the `model` agent needs a model; add --model NAME")

    fields = agent_fields(agent)
    short = Path(agent).stem if "recipe" in fields else agent
    if "recipe" in fields and short in options.get("agent", ()):
        short = fields["agent"]  # One's own codex.yaml runs beside `codex`.

    def name(model: str | None) -> str | None:
        return model if agent == "model" else short if len(models) < 2 else f"{short}+{model}"

    shared = shared_fields(options)
    if agent == "model" and len(options.get("agent", ())) > 1:
        shared.pop("agent_options", None)  # They are the other agents'.
    return [build(Variant, shared | own, name=name(own.get("model")), **fields) for own in models or [{}]]


def _replayed(options: Mapping[str, Any]) -> list[Variant]:
    if "replay" not in options:
        raise InputError("the `replay` agent needs a run to play; add --bench-replay=RUN")
    stored = load_run(Path(options["replay"])).manifest.settings.variants
    return [Variant(name=one.name, agent="replay", model=one.model, replay=options["replay"]) for one in stored]


def _definition(name: str, options: Mapping[str, Any], root: Path) -> dict[str, Any]:
    defined = {str(key): value for key, value in options.get("variants", {}).items()}
    if name not in defined:
        hint = suggestion(name, defined) if defined else "define it in bench_variants in the pytest configuration"
        raise InputError(f"unknown variant {name!r}; {hint}")
    place = f"bench_variants: {name}: "
    if not isinstance(defined[name], dict):
        raise InputError(place + "must be a mapping, such as {model: NAME, base_url: URL}")
    own = {str(key).replace("-", "_"): value for key, value in defined[name].items()}
    known = Variant.model_fields.keys() - {"name", "recipe"}
    for key in own.keys() - known:
        raise InputError(f"{place}unknown key {key!r}; {suggestion(key, known)}")
    if not isinstance(own.setdefault("agent", "model"), str):
        raise InputError(place + "agent must be one name, or the path of a recipe")
    try:
        own = interpret(own, root)
    except InputError as error:
        raise InputError(f"{place}{error}") from None
    if len(own["agent"]) != 1:
        raise InputError(place + "agent must be one name, or the path of a recipe")
    return own | agent_fields(own["agent"][0])


def _lacks_a_model(definition: Mapping[str, Any]) -> bool:
    return "model" not in definition and str(definition["agent"]) not in NEED_NO_MODEL


def _named(name: str, own: dict[str, Any], models: list[dict[str, Any]], options: Mapping[str, Any]) -> list[Variant]:
    """Make a named variant: one for each of the run's models, if it has none of its own."""
    agent = str(own["agent"])
    # A user's program or class may need no model, so only the command line gives it one.
    if not models and agent != "command" and ":" not in agent:
        models = _models({**options, "model": options.get("configured_model", [])})
    models = models if _lacks_a_model(own) else []
    return [
        build(
            Variant,
            shared_fields(options) | model | own,
            f"bench_variants: {name}: ",
            name=f"{name}+{model['model']}" if len(models) > 1 else name,
        )
        for model in models or [{}]
    ]
