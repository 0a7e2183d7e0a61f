"""The recipe format, with programs that are a few lines of bash."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

from pytest_termbench.agents.programs.recipe import load_recipe
from pytest_termbench.agents.registry import RECIPES
from pytest_termbench.agents.scripted_server import ScriptedServer, error
from pytest_termbench.cli import main
from pytest_termbench.plugin.startup import read_run_config
from pytest_termbench.values.errors import AttemptError, InputError
from tests.support.programs import agent_for, assignment, equipped, output
from tests.support.project import model

DOCUMENTED, WITH_MCP = re.findall(
    r"```yaml\n(.*?)```", (Path(__file__).parents[3] / "docs/recipes.md").read_text(), re.DOTALL
)
LEAST = "version: 1.10\napi: chat\ncommand: run\n"
ASK = """\
curl -s "$OPENAI_BASE_URL/chat/completions" -H "authorization: Bearer $OPENAI_API_KEY" \\
  -d "$(jq -Rs '{model: env.TERMBENCH_MODEL, messages: [{role: "user", content: .}]}')" |
  jq -r .choices[0].message.content
"""


def saved(folder, text=None, **keys):
    path = folder / "mine.yaml"
    path.write_text(text or yaml.safe_dump({"version": "1", "api": "chat", "command": ASK, **keys}))
    return path


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("comand: x", "4: comand: unknown key; did you mean 'command'"),
        ("npm: acme", "4: npm: 'acme' does not name one version"),
        ("npm: acme@^1.10.0", "4: npm: .* does not name one version"),
        ("npm: [--registry=x@1.10.0]", "4: npm: .* does not name one version"),
        ("runtime: python\npypi: acme>=1.10", "5: pypi: .* does not name one version"),
        ("pypi: acme=={version}", "4: pypi: needs `runtime: python`"),
        ("npm: acme@1.10.1", "1: version: is not the version of any package"),
        ("runtime: ruby", "4: runtime: must be 'node' or 'python', not 'ruby'"),
        ("env:\n  A: b\n  C-D: e", "6: env.C-D: is not the name of a variable"),
        ("settings:\n  /etc/x: y", "5: settings./etc/x: must be a file's name"),
        ("settings:\n  x.json: {a: 1}", "5: settings.x.json: must be text"),
        ("files:\n  AGENTS.md: lost.md", "5: files.AGENTS.md: there is no file or folder 'lost.md'"),
        ("submit: (", "4: submit: is not a regular expression"),
    ],
)
def test_a_mistake_is_named_by_file_line_and_key(tmp_path, more, message):
    with pytest.raises(InputError, match=f"mine.yaml:{message}"):
        load_recipe(saved(tmp_path, LEAST + more))


def test_the_digest_follows_the_keys_and_not_how_the_file_was_saved(tmp_path):
    def digest(data):
        (tmp_path / "r.yaml").write_bytes(data)
        return load_recipe(tmp_path / "r.yaml")[0].digest

    same = [DOCUMENTED.replace("\n", "\r\n").encode("utf-8-sig"), f"# mine\n{DOCUMENTED}".encode("utf-16")]

    assert {*map(digest, same)} == {digest(DOCUMENTED.encode())} != {digest(DOCUMENTED.replace("--yes", "-y").encode())}
    assert load_recipe(saved(tmp_path, LEAST))[0].version == "1.10"


def test_the_schema_takes_ours_and_the_manuals_and_refuses_a_wrong_key(capsys):
    assert main(["schema", "recipe"]) == 0
    validator = jsonschema.Draft202012Validator(json.loads(capsys.readouterr().out))

    for text in (DOCUMENTED, LEAST.replace("1.10", "a") + WITH_MCP, *(path.read_text() for path in RECIPES.values())):
        validator.validate(yaml.safe_load(text))
    assert not validator.is_valid(yaml.safe_load(LEAST + "comand: x"))


def test_the_built_in_recipes_name_a_build_for_each_architecture():
    recipes = {name: load_recipe(path)[0] for name, path in RECIPES.items()}

    assert recipes.keys() == {"codex", "gemini-cli", "mini-swe-agent", "opencode"}
    for name in ("codex", "opencode"):
        assert "linux-x64" in recipes[name].npm_packages("x86_64")[0]
        assert "linux-arm64" in recipes[name].npm_packages("aarch64")[0]


@pytest.mark.parametrize(
    ("configured", "typed", "name", "path"),
    [
        ("", ["--agent=../Agents/My, own.yaml"], "My, own", "Agents/My, own.yaml"),
        ("", ["--agent", "codex,codex.yaml"], "codex.yaml", "below/codex.yaml"),
        ("bench_agent = Agents/Pi.yml", [], "Pi", "Agents/Pi.yml"),
        ("bench_variants = {v: {agent: Agents/Pi.yml}}", ["--bench-variant=v"], "v", "Agents/Pi.yml"),
    ],
)
def test_a_path_starts_where_it_was_written(project, monkeypatch, configured, typed, name, path):
    project.write("pytest.ini", f"[pytest]\n{configured}")
    project.write(path, LEAST)
    (project.path / "below").mkdir(exist_ok=True)
    monkeypatch.chdir("below")

    variant = read_run_config(project.pytester.parseconfig("-ptermbench", *typed, "--model=m")).settings.variants[-1]

    assert (variant.name, variant.agent, variant.recipe) == (name, Path(path).name, str(project.path / path))


def test_settings_and_variables_are_filled_in_and_files_come_from_beside_the_recipe(local, tmp_path):
    (tmp_path / "notes").write_text("beside\n")
    recipe = saved(
        tmp_path,
        command=f'{{ jq -r .model ~/.mine/a.json; cat "$TERMBENCH_STATE/b" AGENTS.md; echo "$MINE"; }} > seen\n{ASK}',
        settings={"~/.mine/a.json": '{"model": "${TERMBENCH_MODEL}"}', "b": "$TERMBENCH_MODEL $OTHER $$\n"},
        env={"MINE": "${TERMBENCH_HOME}/$(id)"},
        files={"AGENTS.md": "notes"},
        by_products="seen",
    )
    name = r'C:\my "model"'
    with ScriptedServer(["Done."]) as server:
        agent = agent_for("mine.yaml", server, recipe=str(recipe), model=name)
        with equipped(local, agent) as workspace:
            agent.prepare_workspace(workspace)
            done = agent.work(assignment(), workspace)
            seen = output(workspace, "cat seen")

    assert seen.splitlines() == [name, f"{name} $OTHER $", "beside", "/home/agent/$(id)"]
    assert (done.stop_reason, done.final_message.strip(), done.by_products) == ("finished", "Done.", ("seen",))


@pytest.mark.heavy
def test_a_run_records_the_recipe_and_resumes_only_with_the_same_one(project, local):
    project.pack("one")
    path = saved(project.path, command=f"echo ok > one.txt; {ASK}")
    with ScriptedServer(lambda _: "Done.") as server:
        project.run("demo", "--agent", "mine.yaml", *model(server), "--bench-dir=run").assert_outcomes(passed=1)
        project.write("moved/mine.yaml", f"# The same.\n{path.read_text()}")
        path.write_text(path.read_text().replace("echo ok", "echo no"))
        changed = project.run("--bench-resume=run", "--bench-attempts=2")
        moved = project.run("--bench-resume=run", "--bench-attempts=2", "--agent=moved/mine.yaml", *model(server))

    facts = json.loads((project.path / "run/run.json").read_text())["agents"]["mine"]
    assert (facts["program_version"], facts["recipe_sha256"]) == ("1", load_recipe(Path("moved/mine.yaml"))[0].digest)
    assert changed.ret != 0
    assert "cannot resume" in changed.stdout.str() + changed.stderr.str()
    assert (moved.ret, [record["status"] for record in project.records("run")]) == (0, ["pass", "pass"])


def test_a_given_file_is_never_silently_replaced_by_a_setting(tmp_path):
    (tmp_path / "settings.json").write_text("{}")
    agent = agent_for("gemini-cli", model="m", agent_options={"files": {"~/.gemini": str(tmp_path)}})

    with pytest.raises(InputError, match=r"~/\.gemini/settings\.json would be replaced .* Copy .*gemini-cli\.yaml"):
        _ = agent.given


def test_a_program_that_cannot_start_is_an_error(local, tmp_path):
    with ScriptedServer([]) as server:
        agent = agent_for("mine.yaml", server, recipe=str(saved(tmp_path, command="exec acme")))
        with equipped(local, agent) as workspace, pytest.raises(AttemptError, match="acme: not found"):
            agent.work(assignment(), workspace)


def only_chat(request):
    return "OK" if request.path.endswith("/chat/completions") else error(404, "404 page not found")


def test_the_preflight_names_the_api_that_is_missing_before_anything_is_installed(tmp_path):
    recipe = saved(tmp_path, api="responses", install="exit 1")
    need = "mine.yaml speaks only the Responses API, which .* does not serve .* it serves the Chat Completions API"

    with ScriptedServer(only_chat, greet=False) as server, pytest.raises(AttemptError, match=need):
        agent_for("mine.yaml", server, recipe=str(recipe), model="scripted").check()


@pytest.mark.heavy
def test_doctor_tries_each_programs_api(local, capsys):
    with ScriptedServer(only_chat, greet=False) as server:
        assert main(["doctor", *model(server), "--agent=opencode,codex", "--agent=gemini-cli"]) == 1

    said = " ".join(capsys.readouterr().out.split())
    assert "ok endpoint for opencode: scripted answered, through the chat API" in said
    assert "FAIL endpoint for codex: codex speaks only the Responses API" in said
    assert "FAIL endpoint for gemini-cli: gemini-cli speaks only Gemini's API" in said
