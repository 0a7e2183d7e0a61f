"""The manual's links, options, commands and examples are real."""

import itertools
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml
from markdown_it import MarkdownIt

from pytest_termbench import cli
from pytest_termbench.agents.programs.recipe import Recipe, load_recipe
from pytest_termbench.agents.scripted_server import ScriptedServer, bash, solution
from pytest_termbench.formats.scenarios.pack import Pack
from pytest_termbench.formats.scenarios.schema import PackFile, ScenarioFile
from pytest_termbench.formats.terminal_bench.compose import compose_needs, compose_problems
from pytest_termbench.formats.terminal_bench.config_file import read_config, warn_of_ignored_keys
from pytest_termbench.plugin.options import OPTIONS
from pytest_termbench.plugin.startup import read_run_config
from pytest_termbench.scoring.registry import kinds
from pytest_termbench.workspace.kubernetes.settings import read_template
from tests.support.project import model, scenario
from tests.support.scenario_files import load, write

ROOT = Path(__file__).parent.parent
PAGES = {str(path.relative_to(ROOT)): path.read_text() for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
EXAMPLES = [
    " ".join(path.read_text().split())
    for kind in ("py", "toml", "yaml", "yml")
    for path in (ROOT / "examples").rglob(f"*.{kind}")
]
# Of these, only the shell's syntax is checked.
OTHER_PROGRAMS = {
    "cd",
    "echo",
    "export",
    "harbor",
    "kubectl",
    "llama-server",
    "mkfifo",
    "ollama",
    "tail",
    "vllm",
}


class Block(NamedTuple):
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    @property
    def is_quoted(self):
        """It is taken from `examples`, which have tests of their own."""
        return any(" ".join(self.text.split()) in text for text in EXAMPLES)


BLOCKS = [
    Block(page, token.map[0] + 1, token.info, token.content)
    for page in sorted(PAGES)
    for token in MarkdownIt().parse(PAGES[page])
    if token.type in ("fence", "code_block")
]


def blocks(page, language):
    return [block.text for block in BLOCKS if (block.page, block.language) == (page, language)]


def own_blocks(language):
    return [block for block in BLOCKS if block.language == language and not block.is_quoted]


def anchors(text):
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"^#+ (.*)", text, re.M)}


@pytest.fixture
def project(project, local):
    return project


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_somewhere_and_options_exist(page):
    for link, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)([^)]+)\)", PAGES[page])):
        target = (ROOT / page).parent / link if link else ROOT / page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target.read_text()), f"{link}#{anchor}"
    assert set(re.findall(r"--bench-([a-z][a-z-]+)", PAGES[page])) <= {option.name for option in OPTIONS}


@pytest.fixture
def folder(pytester, monkeypatch):
    """Holds what the manual's commands and files take for granted."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makepyprojecttoml(next(each.text for each in BLOCKS if "[tool.pytest.bench_variants]" in each.text))
    for name in ("a.md", "b.md", "prompts/terse.md", "prompts/careful.md", "small-project/main.c"):
        write(pytester.path / name, "Some text.")
    shutil.copytree(ROOT / "tests/stored/format-1/run", pytester.path / "reports/latest")
    return pytester


def accept(pytester, *args):
    return read_run_config(pytester.parseconfig("-ptermbench", "-pxdist", "--strict-config", *args))


def try_command(pytester, program, *args):
    if program == "pytest":
        config = accept(pytester, *args)
        assert config.settings.variants or config.audit
    elif program == "termbench":
        cli._parser().parse_args(args)
    elif program == "make":
        targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
        assert {word for word in args if "=" not in word} <= set(targets)
    elif program == "pip":
        extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
        assert args[1] in {f"pytest-termbench[{name}]" for name in extras} or (ROOT / args[1]).is_dir()
    elif program == "python":
        assert find_spec(f"{args[1]}.__main__")
    else:
        assert program in OTHER_PROGRAMS or (ROOT / program).is_file(), f"no test knows the program {program}"


def try_shell(pytester, text):
    subprocess.run(["bash", "-n"], input=text, text=True, check=True)
    for line in text.replace("\\\n", " ").splitlines():
        words = shlex.shlex(line, posix=True, punctuation_chars=True)
        words.whitespace_split = True
        for is_operator, command in itertools.groupby(words, {"|", "||", "&&", ";", "&"}.__contains__):
            bare = itertools.dropwhile(re.compile(r"[A-Z_]+=").match, command)
            if not is_operator and (bare := [*itertools.takewhile(lambda word: not re.match("[<>]", word), bare)]):
                try_command(pytester, *bare)


def try_console(pytester, text):
    typed = re.findall(r"^\$ (.*)", text.replace("\\\n", " "), re.MULTILINE)
    assert typed, "a console block has commands after `$ `"
    try_shell(pytester, "\n".join(typed))


def try_output(_, text):
    assert not re.search(r"^(\$ )?(pytest|termbench) ", text, re.MULTILINE), "commands go in sh or console blocks"


def try_yaml(pytester, text):
    """Give it to the reader whose keys it has. A fragment gets the keys that a whole file must have."""
    data, path = yaml.safe_load(text), pytester.path / "one.scenario.yaml"
    if isinstance(data, list):
        text, data = f"correctness:\n{text}", {"correctness": data}

    def whole(**required):
        return write(path, text + "".join(f"{key}: {value}\n" for key, value in required.items() if key not in data))

    if "docker-compose.yaml" in text.partition("\n")[0]:
        assert compose_problems(whole()) + compose_needs(path) == []
    elif "spec" in data:
        read_template(whole())
    elif data.keys() <= ScenarioFile.model_fields.keys():
        fragment = {"setup": "touch x", "services": "{web: serve, db: serve}"} if "prompt" not in data else {}
        load(whole(prompt="Do it.", correctness="{file: out}", **fragment))
    elif data.keys() <= PackFile.model_fields.keys():
        Pack(write(pytester.path / "pack.yaml", text).parent)
    else:
        assert data.keys() <= Recipe.model_fields.keys(), "no reader has all of these keys"
        load_recipe(whole(version=1, api="chat", command="run"))


def try_toml(pytester, text):
    if settings := tomllib.loads(text).get("tool", {}).get("pytest"):
        assert settings.keys() <= {f"bench_{option.key}" for option in OPTIONS}
        pytester.makepyprojecttoml(text)
        accept(pytester, "--model=m", *(f"--bench-variant={name}" for name in settings.get("bench_variants", ())))
    else:
        path = write(pytester.path / "task.toml", text)
        with warnings.catch_warnings(action="error"):
            warn_of_ignored_keys(path, read_config(path))


def try_python(_, text):
    """Run it as a module. The tests and agents that it defines are run further down."""
    exec(compile(text, "block", "exec"), {"__name__": "block"})


WAYS_TO_TRY = {
    "sh": try_shell,
    "console": try_console,
    "text": try_output,
    "yaml": try_yaml,
    "toml": try_toml,
    "python": try_python,
}


@pytest.mark.parametrize("block", BLOCKS, ids=str)
def test_every_block_is_tried(block, request):
    assert block.language in WAYS_TO_TRY
    if block.language in ("sh", "console") or not block.is_quoted:
        WAYS_TO_TRY[block.language](request.getfixturevalue("folder"), block.text)


@pytest.mark.parametrize(
    ("language", "text", "error"),
    [
        ("sh", "echo | A=1 pytest --model m --bench-jobs many >log", "jobs"),
        ("sh", "termbench shwo", "2"),
        ("sh", "pytset -m cli40", "no test knows"),
        ("console", "--model m", "has commands"),
        ("text", "$ pytest -m cli40", "commands go in"),
        ("yaml", "- {file: a, txet: b}\n", "txet"),
        ("yaml", "on: push", "no reader"),
        ("yaml", "spec: {hostPID: true}", "hostPID"),
        ("toml", "[agent]\ntimeout = 1", "unknown key"),
        ("python", "from pytest_termbench import nothing", "nothing"),
    ],
)
def test_a_wrong_block_fails(language, text, error, folder):
    with pytest.raises((Exception, SystemExit), match=error):
        WAYS_TO_TRY[language](folder, text)


def test_each_claim_of_the_readme_names_tests_that_exist():
    claims = re.findall(r"^- ", PAGES["README.md"].partition("## Why the numbers hold")[2].partition("\n## ")[0], re.M)
    table = PAGES["CONTRIBUTING.md"].partition("| Claim | Tests |\n|---|---|\n")[2].partition("\n\n")[0]
    rows = [re.findall(r"`([\w/.]+)::(\w+)`", row) for row in table.splitlines()]

    assert len(rows) == len(claims) > 0
    assert all(rows)
    assert [name for row in rows for file, name in row if f"\ndef {name}(" not in (ROOT / file).read_text()] == []


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "docs/architecture.md"])
def test_the_files_that_a_guide_names_exist(page):
    named = re.findall(r"`([\w/]+\.py)`", PAGES[page])

    assert len(named) > 3
    assert [
        name
        for name in set(named) - {"conftest.py"}
        if not any(ROOT.glob(f"pytest_termbench/{name}")) and not (ROOT / name).exists()
    ] == []


def replay(project, session, url=None):
    """Run a console block's commands, with what it types at a prompt, and require the lines that it shows."""
    for part in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]:
        command, *lines = part.splitlines()
        program, *args = (url if word == "URL" else word for word in shlex.split(command, comments=True))
        typed = {line: found[1] for line in lines if (found := re.fullmatch(r"\[\d+ calls left\] \$ (.*)", line))}
        if program == "pytest":
            result = project.run(*args)
        else:
            stdin = "".join(f"{typed[line]}\n" for line in lines if line in typed).encode()
            place = ["--workspace=local"] if args[0] == "try" else []
            result = project.pytester.run(Path(sys.executable).with_name(program), *args, *place, stdin=stdin)
        result.stdout.re_match_lines([re.escape(line) for line in lines if line and line not in typed])
        yield result


@pytest.mark.heavy
def test_from_nothing_to_a_pack(project):
    with ScriptedServer(lambda _: solution(verdict="noop")) as server:
        *authoring, benchmark = replay(project, blocks("docs/scenarios.md", "console")[0], server.base_url)

    assert [result.ret for result in authoring] == [0, 0, 0]
    benchmark.assert_outcomes(failed=1)


@pytest.mark.heavy
def test_from_there_to_a_service_and_a_follow_up(project):
    assert cli.main(["new", "mypack/first"]) == 0
    project.write("mypack/site.yaml", next(each for each in blocks("docs/scenarios.md", "yaml") if "services:" in each))

    results = [result for session in blocks("docs/scenarios.md", "console")[1:] for result in replay(project, session)]

    assert [result.ret for result in results] == [0, 0, 1]


def test_the_table_of_checks_has_every_kind():
    table = PAGES["docs/scoring.md"].partition("| Kind | Holds when |")[2].partition("\n\n")[0]
    listed = {kind for row in table.splitlines()[2:] for kind in re.findall(r"`(\w+)`", row.split("|")[1])}

    assert listed == {kind for kind, path in kinds().items() if path.startswith("pytest_termbench.")}


@pytest.mark.heavy
def test_the_live_scenario_is_reported_and_replayed(project):
    project.write("site.scenario.yaml", blocks("docs/services.md", "yaml")[0])

    def restarting(request):
        return solution(verdict="done") if request.turn else bash("chmod 644 /srv/site/*; systemctl restart web")

    with ScriptedServer(restarting) as server:
        result = project.run("site.scenario.yaml", *model(server))
    result.stdout.fnmatch_lines(["*Log: service web*", "*GET /prices.txt*", "*the service web did not stay up*"])
    assert "GET /prices.txt" in (project.path / "reports/latest/report.html").read_text()
    project.run("--bench-replay=reports/latest").stdout.fnmatch_lines(["*the service web did not stay up*"])


@pytest.mark.heavy
def test_every_whole_scenario_passes_its_audit(project):
    whole = [block for block in own_blocks("yaml") if re.search("^prompt:", block.text, re.MULTILINE)]
    for block in whole:
        project.write(f"{Path(block.page).stem}-{block.line}.scenario.yaml", block.text)

    result = project.run("--bench-audit", "--bench-jobs=4")

    assert result.ret == 0
    result.stdout.fnmatch_lines([f"{len(whole)} scenarios audited"])


@pytest.mark.heavy
def test_the_python_tests_pass_for_their_references_and_fail_for_nothing(project):
    """One that needs a further fixture, such as a container from a registry, is only imported."""
    tests = [block for block in own_blocks("python") if "(workspace, agent):" in block.text]
    for number, block in enumerate(tests):
        project.write(f"test_{number}.py", block.text)

    assert tests
    project.run("--agent=reference", "--agent=noop").assert_outcomes(passed=len(tests), failed=len(tests))


@pytest.mark.heavy
def test_a_pack_is_tested_with_a_scripted_server(project):
    project.pack(scenario("a", mode="multiround", files={"Makefile": "a.txt:\n\techo ok > a.txt\n"}), name="my-pack")
    project.write("my-pack/pytest.ini", "[pytest]\naddopts = -ptermbench --bench-workspace=local")
    project.write("test_pack.py", *blocks("docs/models.md", "python"))

    project.run("test_pack.py").assert_outcomes(passed=1)


def test_the_agent_class_runs(project):
    project.pack("one")
    project.write("lister.py", *(block.text for block in own_blocks("python") if "(Agent):" in block.text))

    project.run("--agent=lister:Lister")

    assert [(record["stop_reason"], record["calls"]) for record in project.records()] == [("finished", 1)]
