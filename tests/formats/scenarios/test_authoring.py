import re
from pathlib import Path

import jsonschema
import pytest
import yaml

from pytest_termbench.formats.scenarios.authoring import json_schema, scaffold
from pytest_termbench.formats.scenarios.format import ScenarioFormat
from pytest_termbench.formats.scenarios.schema import PackFile, ScenarioFile, ScenarioLimits
from pytest_termbench.formats.scenarios.system import DiskEntry, ServiceEntry
from pytest_termbench.scoring.registry import check_class, kinds
from pytest_termbench.support.places import shipped
from pytest_termbench.values.errors import InputError
from tests.support.scenario_files import MINIMAL, audit, load, scenario, write

DOCS = Path(__file__).parents[3] / "docs"
NAMES = ("scenarios", "scoring", "conversations", "services")
PAGES = {name: (DOCS / f"{name}.md").read_text(encoding="utf-8") for name in NAMES}
BLOCKS = [block for page in PAGES.values() for block in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)]
WHOLE = [block for block in BLOCKS if "prompt:" in block]


@pytest.fixture(scope="module")
def validators():
    schemas = {kind: json_schema(kind) for kind in ("scenario", "pack")}
    for schema in schemas.values():
        jsonschema.Draft202012Validator.check_schema(schema)
    return {kind: jsonschema.Draft202012Validator(schema) for kind, schema in schemas.items()}


def test_the_scaffold_passes_its_audit(tmp_path, local):
    made = scaffold(tmp_path / "ops/first")
    assert made == [tmp_path / "ops/pack.yaml", tmp_path / "ops/first.yaml"]
    assert audit(load(made[1]), local) == {}


@pytest.mark.heavy
def test_the_scaffold_with_its_conversation_uncommented_passes_its_audit(tmp_path, local):
    first, hint, rest = re.split(r"(# To make it a conversation.*)", scaffold(tmp_path / "first")[-1].read_text())

    task = scenario(tmp_path, first + hint + re.sub(r"(?m)^# ", "", rest))

    assert audit(task, local) == {}
    assert "shortcut ask" in [example.name for example in task.examples()]


@pytest.mark.parametrize(
    ("existing", "name", "made"),
    [
        ({}, "first", "first.scenario.yaml"),
        ({}, "ops/1.10.scenario.yaml", "ops/1.10.scenario.yaml"),
        ({"tests/test_a.py": ""}, "tests/first.yaml", "tests/first.scenario.yaml"),
        ({"ops/pack.yaml": "categories: {no: {}}"}, "ops/first", "ops/first.yaml"),
        ({"ops/pack.yaml": "categories: {a: {}}"}, "ops/deep/first", "ops/deep/first.scenario.yaml"),
    ],
)
def test_the_scaffold_fits_its_place_and_never_overwrites(existing, name, made, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path, text in existing.items():
        write(tmp_path / path, text)
    assert scaffold(Path(name)) == [Path(made)]
    assert load(Path(made)).scenario.id in ("first", "1.10")
    with pytest.raises(InputError, match="already exists"):
        scaffold(Path(name))


@pytest.mark.parametrize("name", ["pack", "a b", "..", "pack.yaml"])
def test_a_name_that_cannot_be_an_id(name, tmp_path):
    with pytest.raises(InputError, match="cannot name a scenario"):
        scaffold(tmp_path / "ops" / name)
    assert not any(tmp_path.iterdir())


def _is_slow(block):
    return bool(re.search("^(services|followups):", block, re.MULTILINE))


@pytest.mark.parametrize(
    "block", [pytest.param(each, marks=[pytest.mark.heavy] * _is_slow(each)) for each in WHOLE], ids=range(len(WHOLE))
)
def test_the_documented_scenarios_pass_their_audit(block, tmp_path, local):
    assert audit(scenario(tmp_path, block), local) == {}


@pytest.mark.parametrize("block", BLOCKS, ids=range(len(BLOCKS)))
def test_every_documented_example_loads_and_fits_the_schema(block, tmp_path, validators):
    if block.startswith("name:"):
        write(tmp_path / "pack.yaml", block)
        validators["pack"].validate(yaml.safe_load(block))
        assert scenario(tmp_path, MINIMAL + "category: logs").pack.version == "1.10"
        return
    if block not in WHOLE:
        block = "setup: ls\nservices: {web: x, db: x}\n" + MINIMAL.replace("  - ", "- ") + block
    (tmp_path / "small-project").mkdir()
    scenario(tmp_path, block)
    validators["scenario"].validate(yaml.safe_load(block))


def test_every_key_is_documented():
    models = [ScenarioFile, PackFile, ScenarioLimits, ServiceEntry, DiskEntry, *map(check_class, kinds())]
    keys = {key for model in models for key in model.model_fields} - {"line"}
    assert {key for key in keys if not re.search(rf"`{key}`|\b{key}:", "".join(PAGES.values()))} == set()


def test_the_shipped_packs_fit_the_schema(validators):
    paths = sorted(shipped("scenarios").glob("*/*.yaml"))
    assert paths
    scenarios, loader = ScenarioFormat(), getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    for path in paths:
        kind = "scenario" if scenarios.load(path) else "pack"
        validators[kind].validate(yaml.load(path.read_bytes(), loader))


@pytest.mark.parametrize(
    ("added", "valid"),
    [
        *[(added, True) for added in ("id: 7", "    text: no", "    mode: 0644", "    level: '1'", "discipline:")],
        *[(added, True) for added in ("mode: one-shot", "x-anchors: [a]", "reference: ls", "files: {a: , b/: }")],
        *[(added, False) for added in ("titel: x", "    txet: x", "  - flie: x", "    level: 2", "mode: other")],
        *[(added, False) for added in ("efficiency: {full: 1}", "examples: {name: a, expect: maybe}")],
    ],
)
def test_the_schema_agrees_with_the_loader(added, valid, tmp_path, validators):
    assert validators["scenario"].is_valid(yaml.safe_load(MINIMAL + added)) == valid
    if valid:
        scenario(tmp_path, MINIMAL + added)
    else:
        with pytest.raises(InputError):
            scenario(tmp_path, MINIMAL + added)
