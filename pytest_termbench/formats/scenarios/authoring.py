"""Help for authors: a first scenario, and a JSON Schema for editors."""

import ast
import inspect
import json
import os
import re
import textwrap
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from string import Template
from typing import Any, Literal

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core.core_schema import ModelSchema

from pytest_termbench.agents.programs.recipe import Recipe
from pytest_termbench.formats.layouts import PACK_FILE, SCENARIO_ENDINGS
from pytest_termbench.formats.scenarios.pack import Pack, pack_folder
from pytest_termbench.formats.scenarios.schema import NAME_PATTERN, PackFile, ScenarioFile
from pytest_termbench.scoring.registry import ANY_CHECK, check_class, kinds
from pytest_termbench.scoring.schema import Schema
from pytest_termbench.values.errors import InputError

_TEMPLATE = Path(__file__).with_name("scaffold.yaml.in")
_PACK = """\
# Every YAML file beside this one is a scenario. The pack has its folder's name unless you give one.
version: "1"
temperature: 0
"""


def scaffold(path: Path) -> list[Path]:
    """Write a scenario that passes its audit, and return the files made. Nothing is overwritten.

    `PACK/NAME` makes `NAME.yaml`, and a `pack.yaml` if the folder is new or empty. In any other folder that is not a
    pack it makes `NAME.scenario.yaml`, since a `pack.yaml` there would hide the folder's Python from pytest.
    """
    name = re.sub(r"(\.scenario)?\.ya?ml$", "", path.name)
    if not re.fullmatch(NAME_PATTERN, name) or name == "pack":
        raise InputError(
            f"{path.name!r} cannot name a scenario; use letters, digits, '.', '_' and '-', as in ops/first"
        )
    folder = path.parent
    home = pack_folder(Path(os.path.abspath(path)))
    try:
        fresh = not os.path.isfile(home / PACK_FILE) and not (folder.exists() and any(folder.iterdir()))
        new_pack = fresh and len(path.parts) > 1 and not path.name.endswith(SCENARIO_ENDINGS)
        in_pack = new_pack or os.path.isfile(folder / PACK_FILE)
        if not (path.name.endswith(SCENARIO_ENDINGS) or (in_pack and path.suffix in (".yaml", ".yml"))):
            path = folder / f"{name}{'.yaml' if in_pack else SCENARIO_ENDINGS[0]}"
        category = next(iter(Pack(home).info.categories), "general") if home.is_dir() else "general"
        text = Template(_TEMPLATE.read_text(encoding="utf-8")).safe_substitute(
            id=json.dumps(name, ensure_ascii=False), category=json.dumps(category, ensure_ascii=False)
        )
        files = {**({folder / PACK_FILE: _PACK} if new_pack else {}), path: text}
        folder.mkdir(parents=True, exist_ok=True)
        for target, content in files.items():
            with target.open("x", encoding="utf-8") as file:
                file.write(content)
    except FileExistsError as error:
        raise InputError(f"{error.filename} already exists; choose another name") from None
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}") from None
    return list(files)


def json_schema(kind: Literal["scenario", "pack", "recipe"]) -> dict[str, Any]:
    """Generate the schema from the models, with every check that is installed."""
    models: dict[str, type[Schema]] = {"scenario": ScenarioFile, "pack": PackFile, "recipe": Recipe}
    top = models[kind]
    checks = [check_class(name) for name in sorted(kinds())] if kind == "scenario" else []
    references, schema = models_json_schema(
        [(model, "validation") for model in (top, *checks)], schema_generator=_Documented
    )
    definitions = schema["$defs"]
    if checks:
        definitions["AnyCheck"] = {"anyOf": [references[check, "validation"] for check in checks]}
    root = definitions.pop(top.__name__) | {"title": f"termbench {kind}", "patternProperties": {"^x-": {}}}
    for name, field in root["properties"].items():
        if name not in root.get("required", ()):
            root["properties"][name] = {"anyOf": [field, {"type": "null"}], "description": field.get("description", "")}
    loosened: dict[str, Any] = _as_editors_read({**root, "$defs": definitions})
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **loosened}


class _Documented(GenerateJsonSchema):
    """Describes fields by their docstrings. pydantic would read those at import, and so in every worker."""

    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        generated = super().model_schema(schema)
        for name, text in _field_docstrings(schema["cls"]).items():
            generated.get("properties", {}).get(name, {}).setdefault("description", text)
        return generated


def _field_docstrings(model: type) -> dict[str, str]:
    found = {}
    for base in reversed([base for base in model.__mro__ if issubclass(base, Schema)]):
        with suppress(OSError, TypeError):  # Another distribution's check may come without its source.
            (definition,) = ast.parse(textwrap.dedent(inspect.getsource(base))).body
            for pair in pairwise(ast.iter_child_nodes(definition)):
                match pair:
                    case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        found[name] = inspect.cleandoc(text)
    return found


def _as_editors_read(node: Any) -> Any:
    """Loosen scalars' types: an editor gives `007` or `no` one of its own, where the loader goes by the field."""
    if isinstance(node, list):
        return [_as_editors_read(item) for item in node]
    if not isinstance(node, dict):
        return node
    if node.get("$comment") == ANY_CHECK:
        return {"$ref": "#/$defs/AnyCheck"}
    node = {key: _as_editors_read(value) for key, value in node.items()}
    match node.get("type"):
        case "string" if "enum" not in node and "const" not in node:
            node["type"] = ["string", "number", "boolean", "null"]
        case "integer" | "number":
            node |= {"type": [node["type"], "string"], "pattern": r"^[-+]?[\d_.]+([eE][-+]?\d+)?$"}
        case "boolean":
            node |= {"type": ["boolean", "string"], "pattern": "^([Yy]es|[Nn]o|[Oo]n|[Oo]ff|[Tt]rue|[Ff]alse)$"}
    return node
