"""A program that a recipe installs and starts."""

import json
import posixpath
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from shlex import quote
from string import Template

from pydantic import JsonValue

from pytest_termbench.agents.programs.command import CommandAgent
from pytest_termbench.agents.programs.given_files import GivenFiles
from pytest_termbench.agents.programs.launch import Launch, ProgramSetup, run_setup_step
from pytest_termbench.agents.programs.recipe import MCP_SERVERS, load_recipe
from pytest_termbench.agents.programs.recipe_install import FOLDER, program_layers
from pytest_termbench.agents.programs.task_tools import as_toml, describe_servers
from pytest_termbench.agents.protocol import AgentContext
from pytest_termbench.agents.registry import RECIPES
from pytest_termbench.providers.endpoint import Family
from pytest_termbench.providers.json_data import Json
from pytest_termbench.values.errors import InputError
from pytest_termbench.workspace.spec import Layer
from pytest_termbench.workspace.supervisor.accounts import AGENT_HOME

# Every provider serves the other two, so for them the model's name decides.
_FAMILIES: dict[str, Family] = {"messages": "anthropic", "gemini": "gemini"}


class RecipeAgent(CommandAgent):
    needs_model = True
    offers_mcp_tools = True
    abilities_remedy = "Its recipe has no entry for that transport under `mcp`"

    def __init__(self, context: AgentContext) -> None:
        super().__init__(context)
        variant = context.variant
        self._path = Path(variant.recipe) if variant.recipe else RECIPES[variant.agent]
        self.recipe, self._files = load_recipe(self._path)
        self.api, self.family = self.recipe.api, _FAMILIES.get(self.recipe.api)
        self.can_resume = self.recipe.resume is not None

    @property
    def abilities(self) -> tuple[str, ...]:
        return (*(f"mcp:{transport}" for transport in self.recipe.mcp), "skills")

    def skills_folder(self, setup: ProgramSetup) -> str | None:
        return self.recipe.skills and _place(setup, self.recipe.skills)

    @property
    def shell_tools(self) -> Mapping[str, str | None]:
        return self.recipe.shell_tools | self.options.shell_tools

    @property
    def submit(self) -> str | None:
        return self.options.submit or self.recipe.submit

    @property
    def other_models(self) -> tuple[str, ...]:
        return ()

    @property
    def traced(self) -> bool:
        return False

    @cached_property
    def given(self) -> GivenFiles:
        given = GivenFiles(self._files | self.options.files, self.context.variant.agent_setup)
        for name in self.recipe.settings:
            if name.startswith("~/") and (given.has(name) or given.has(AGENT_HOME + name[1:])):
                raise InputError(
                    f"files: {name} would be replaced by the settings of {self.context.variant.agent}. "
                    f"Copy {self._path}, and put yours in its `settings`"
                )
        return given

    def layers(self) -> list[Layer]:
        return program_layers(self.context.variant.agent, self.recipe, self.options.architecture, self.context)

    def facts(self) -> dict[str, JsonValue]:
        return {"program_version": self.recipe.version, "recipe_sha256": self.recipe.digest}

    def launch(self, setup: ProgramSetup) -> Launch:
        recipe, told = self.recipe, self.describe_task(setup)
        values = {**told, **setup.model_environment}
        servers = describe_servers(setup, {str(transport): entry for transport, entry in recipe.mcp.items()})
        for name, text in recipe.settings.items():
            _write_setting(setup, name, text, values, servers)
        values[MCP_SERVERS] = json.dumps(servers)
        env = {name: Template(text).safe_substitute(values) for name, text in recipe.env.items()}
        command = recipe.resume if setup.resumed else recipe.command
        return Launch(f"PATH={FOLDER}/bin:$PATH\n{command}", told | env, recipe.by_products)


def _place(setup: ProgramSetup, name: str) -> str:
    return setup.own_home + name[1:] if name.startswith("~/") else f"{setup.scratch}/{name}"


def _write_setting(setup: ProgramSetup, name: str, text: str, values: dict[str, str], servers: Json) -> None:
    path = _place(setup, name)
    if name.endswith((".json", ".toml", ".yaml", ".yml")):  # In all of them, a value then fits between double quotes.
        values = {variable: json.dumps(value, ensure_ascii=False)[1:-1] for variable, value in values.items()}
    values = values | {MCP_SERVERS: as_toml(servers) if name.endswith(".toml") else json.dumps(servers)}
    command = f"mkdir -p {quote(posixpath.dirname(path))}; cat > {quote(path)}"
    run_setup_step(setup.workspace, command, Template(text).safe_substitute(values))
