import re

import pytest

from pytest_termbench.plugin.options import OPTIONS
from pytest_termbench.plugin.startup import read_run_config
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.settings import Settings, Variant
from tests.support import runs


@pytest.fixture
def settings(pytester):
    return lambda *args: read_run_config(pytester.parseconfig(*args)).settings


def test_repeated_models_and_agents_make_variants(settings):
    variants = settings("--agent=model", "--agent=pilot", "--agent=noop", "--model=a", "--model=b").variants

    assert [variant.name for variant in variants] == ["a", "b", "pilot+a", "pilot+b", "noop"]


def test_each_model_may_have_a_url_of_its_own(settings):
    variants = settings("--model=a", "--base-url=http://h:1", "--model=b", "--base-url=http://h:2").variants

    assert [(variant.model, variant.base_url) for variant in variants] == [("a", "http://h:1"), ("b", "http://h:2")]


def test_named_variants_come_from_the_configuration_and_inherit_options(pytester, settings):
    pytester.makeini(
        """
        [pytest]
        bench_model = ignored
        bench_max_tokens = 99
        bench_variants =
            think: {model: m, extra-body: {think: true}, price: "3,15"}
            plain: {model: m, max_tokens: 5}
        """
    )

    think, plain = settings("--bench-variant=think,plain").variants

    assert (think.extra_body, think.max_tokens, think.price.output) == ({"think": True}, 99, 15)
    assert (plain.extra_body, plain.max_tokens) == ({}, 5)


def test_values_are_read_as_people_type_them(settings):
    read = settings("--agent=Noop", "--bench-max-time=1.5h", "--bench-max-total-tokens=2M", "--bench-max-cost=$4")

    assert (read.caps.max_time, read.caps.max_total_tokens, read.caps.max_cost) == (5400, 2_000_000, 4)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--bench-attempts=0"], "--bench-attempts: must be greater than 0"),
        (["--bench-seed=x"], "--bench-seed: must be a whole number, not 'x'"),
        (["--bench-timeout-multiplier=nan"], "--bench-timeout-multiplier"),
        (["--bench-shard=3/2"], "--bench-shard: must be I/N"),
        (["--model=m", "--bench-api=response"], "--bench-api: unknown API 'response'; did you mean 'responses'"),
        (["--model="], "is a variable unset"),
        (["--model=m", "--bench-extra-body=[1]"], "--bench-extra-body: must be an object"),
        (["--model=m", "--verify-canonical"], "cannot be given with --bench-model"),
        (["--agent=model"], "needs a model"),
        (["--agent=replay"], "--bench-replay"),
        (["--bench-variant=x", "--bench-variants={x: {modle: m}}"], "unknown key 'modle'; did you mean 'model'"),
        (["--model=a", "--model=b", "--model=c", "--base-url=x", "--base-url=y"], "3 models but 2 base URLs"),
    ],
)
def test_a_wrong_option_is_named(settings, args, message):
    with pytest.raises(InputError, match=message):
        settings(*args)


def test_a_secret_typed_in_place_of_a_variables_name_is_not_repeated(settings):
    with pytest.raises(InputError, match="never its value") as raised:
        settings("--bench-agent-env=TOKEN=hunter2")

    assert "hunter2" not in str(raised.value)


@pytest.mark.heavy
def test_a_short_flag_stays_with_a_conftest_that_owns_it(project):
    project.pack("one")
    project.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--model')")
    project.write("test_own.py", "def test_it(request): assert request.config.getoption('model') == 'theirs'")

    project.run("--model", "theirs", "--agent", "reference").assert_outcomes(passed=2)
    project.run("-m", "demo", "--model", "theirs").stderr.fnmatch_lines(["*owns --model here; use --bench-model."])


def test_a_base_url_that_another_plugin_owns_is_borrowed_only_when_no_other_is_known(pytester, settings, monkeypatch):
    pytester.makeconftest("def pytest_addoption(parser): parser.addoption('--base-url')")

    def url(*args):
        return settings("--model", "m", "--base-url", "http://theirs.invalid", *args).variants[0].base_url

    assert url() is None  # OPENAI_BASE_URL is set.
    monkeypatch.delenv("OPENAI_BASE_URL")
    assert url("--bench-base-url=http://ours.invalid") == "http://ours.invalid"
    assert url() == "http://theirs.invalid"


@pytest.mark.heavy
def test_a_value_that_is_a_path_elsewhere_does_not_lose_the_configuration(project, tmp_path_factory):
    project.pack("one")
    project.write("pytest.ini", "[pytest]\nbench_fail_under = 0")
    elsewhere = tmp_path_factory.mktemp("elsewhere")

    result = project.run("--agent", "noop", "--bench-dir", elsewhere, "-n", "1")

    assert result.ret == 0
    assert [record["status"] for record in project.records(elsewhere)] == ["fail"]


def test_every_option_is_documented(pytestconfig):
    page = (pytestconfig.rootpath / "docs/options.md").read_text()

    assert [option.name for option in OPTIONS if f"`{option.name}`" not in page] == []


@pytest.mark.parametrize(
    ("file", "table"), [("pyproject", "tool.pytest.ini_options"), ("pyproject", "tool.pytest"), ("pytest", "pytest")]
)
def test_toml_values_keep_their_meaning(pytester, settings, file, table):
    text = f"""
        [{table}]
        bench_variant = "q4"
        bench_attempts = 3
        bench_tolerance = 0
        bench_significant = true
        bench_fail_under = [70.5, "E=50"]
        bench_price = {{input = 3, output = 15}}
        bench_variants.q4 = {{model = "m", extra_body = {{stop = ["\\n"], think = false}}}}
        """
    pytester.makefile(".toml", **{file: text})

    read = settings("-o", "bench_seed=4")

    assert (read.attempts, read.conditions.seed) == (3, 4)
    assert (read.gate.fail_under, read.gate.tolerance, read.gate.significant) == (("70.5", "E=50"), 0, True)
    assert (read.variants[0].extra_body, read.variants[0].price.output) == ({"stop": ["\n"], "think": False}, 15)


def test_a_resume_never_sends_variants_of_two_servers_to_one(pytester, settings):
    run = runs.in_memory({"q4": {"A-1": 100}, "q8": {"A-1": 100}})
    variants = tuple(Variant(name=name, model="m", base_url=f"http://{name}") for name in ("q4", "q8"))
    manifest = run.manifest.model_copy(update={"settings": Settings(variants=variants)})
    runs.store(pytester.path / "run", manifest, [])

    def urls(*typed):
        return [each.base_url for each in settings("--bench-resume=run", *(f"--base-url={u}" for u in typed)).variants]

    assert (urls(), urls("http://a", "http://b")) == (["http://q4", "http://q8"], ["http://a", "http://b"])
    with pytest.raises(InputError, match="once for each of q4, q8"):
        urls("http://a")


@pytest.mark.parametrize(
    "typed",
    [
        '{"stop": ["\\n", "\\ud83d\\ude00"], "eps": 1e-5, "seed": null, "think": false}',
        '{\n\t"stop":["\\n","😀"],\n\t"eps":0.00001,"seed":null,"think":false\n}',
        "{'stop': ['\\n', '😀'], 'eps': 1e-05, 'seed': None, 'think': False}",
        '{stop: ["\\n", 😀], eps: 1e-5, seed: null, think: false}',
    ],
    ids=["json", "json with tabs", "python", "yaml"],
)
def test_an_object_is_read_in_any_usual_notation(settings, typed):
    (variant,) = settings("--model=m", f"--bench-extra-body={typed}").variants

    assert variant.extra_body == {"stop": ["\n", "😀"], "eps": 1e-5, "seed": None, "think": False}


def test_a_broken_object_is_not_quoted_as_it_may_hold_a_key(settings):
    with pytest.raises(InputError, match="neither JSON nor YAML") as raised:
        settings("--model=m", '--bench-extra-body={"api_key": "hunter2"')

    assert "hunter2" not in str(raised.value)


def test_a_named_variant_with_no_model_takes_the_runs(pytester, settings):
    pytester.makeini("[pytest]\nbench_model = usual\nbench_variants = {cold: {temperature: 0}, own: {model: mine}}")

    def models(*args):
        return [(variant.name, variant.model) for variant in settings(*args).variants]

    assert models("--bench-variant=cold,own") == [("cold", "usual"), ("own", "mine")]
    assert models("--bench-variant=cold", "--model=a") == [("cold", "a")]
    assert models("--bench-variant=cold", "--model=a", "--model=b") == [("cold+a", "a"), ("cold+b", "b")]


def test_a_model_beside_variants_that_have_their_own_is_announced(settings, capsys):
    variants = settings("--bench-variants={own: {model: mine}}", "--bench-variant=own", "--model=other").variants

    assert [variant.name for variant in variants] == ["own", "other"]
    assert "--model adds other" in capsys.readouterr().err


def test_a_second_value_never_replaces_the_first_silently(settings, capsys):
    assert settings("--agent=noop", "--bench-seed=1", "--bench-seed", "2").conditions.seed == 2
    assert "--bench-seed is given more than once" in capsys.readouterr().err
    with pytest.raises(InputError, match=r"--bench-pilot-binary is given twice.*bench_variants"):
        settings("--agent=pilot", "--bench-pilot-binary=old", "--bench-pilot-binary=new")


def test_a_system_prompt_and_headers_belong_to_each_variant(pytester, settings):
    (pytester.path / "terse.md").write_bytes("Be terse.\r\nNo chat.\r\n".encode("utf-16"))
    pytester.makeini("[pytest]\nbench_variants = {a: {system_prompt: terse.md, header: {Api-Key: KEY}}, b: {}}")

    a, b = settings("--bench-variant=a,b", "--model=m", "--bench-header=x-team=TEAM").variants

    assert (a.system_prompt, a.header) == ("Be terse.\nNo chat.", {"api-key": "KEY"})
    assert (b.system_prompt, b.header) == (None, {"x-team": "TEAM"})


def test_help_shows_our_options_in_groups_with_the_common_ones_first(pytester):
    text = pytester.runpytest_inprocess("--help").stdout.str()

    groups = re.findall(r"(?m)^termbench, (.*):\n((?:  .*\n)+)", text)
    assert [title for title, _ in groups][:2] == ["common options", "the model's requests"]
    assert all(f"--bench-{name}=" in groups[0][1] for name in ("model", "agent", "jobs", "fail-under"))
    assert all(len(re.findall(r"(?m)^  --bench-", options)) <= 12 for _, options in groups)


def test_several_prices_go_with_as_many_models_or_are_refused(pytester):
    models, prices = ("--model=big", "--model=small"), ("--bench-price=3,15", "--bench-price", "0.1,0.4")

    variants = read_run_config(pytester.parseconfig(*models, *prices)).settings.variants
    refused = pytester.runpytest_inprocess(*models, "--model=third", *prices)

    assert [(each.name, each.price.output) for each in variants] == [("big", 15), ("small", 0.4)]
    refused.stderr.fnmatch_lines(["*--bench-price is given 2 times; give it once, or once for each --model*"])
