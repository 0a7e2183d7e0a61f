"""Dockerfiles, with BuildKit and with the classic builder."""

import contextlib
import os
import signal
import subprocess
import sys
import uuid

import psutil
import pytest

from pytest_termbench.testing.helpers import LONG, out, wait_until
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.workspace.docker import dockerfiles
from pytest_termbench.workspace.docker.build_context import BuildContext
from pytest_termbench.workspace.docker.platforms import Platform
from pytest_termbench.workspace.registry import create_backend
from pytest_termbench.workspace.spec import Dockerfile, WorkspaceSpec
from tests.support.registry import stand_in_registry
from tests.support.tasks import attempt, verifier, write_task

FROM = "FROM termbench/debian:1\n"
HEREDOC = "RUN <<EOF\nset -e\necho 42 > /answer\nEOF\n"
IGNORE = "# a comment\n/logs\n**/*.tmp\n!**/keep.tmp\ndata/\n!data/small\nREADME.md\nv[0-9]\nodd\\*\n"
KEPT = ["data/small", "deep/er/keep.tmp", "deep/logs", "logs/keep.tmp", "odder", "readme.md", "vx"]
IGNORED = ["data/large", "a.tmp", "deep/er/b.tmp", "logs/today", "README.md", "v1", "odd*"]


@pytest.fixture(scope="module")
def classic(docker):
    with pytest.MonkeyPatch.context() as patch, contextlib.closing(create_backend("docker", print)) as backend:
        patch.setenv("DOCKER_BUILDKIT", "0")
        assert backend.containers.images.builds.buildkit == "DOCKER_BUILDKIT turns it off"
        patch.undo()
        yield backend


@pytest.fixture(params=["buildkit", "classic"])
def builder(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def dockerfile(tmp_path):
    def write(text, *files, encoding="utf-8", newline="\n", **options):
        """The comment keeps an image of the other builder, or of an earlier run, from being used."""
        for name in (options.get("file", "Dockerfile"), *files):
            (path := tmp_path / "context" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{text}# {uuid.uuid4()}\n", encoding, newline=newline)
        return Dockerfile(tmp_path / "context", **options)

    return write


def resolve(backend, image):
    return backend.containers.images.resolve(WorkspaceSpec(image=image))


def knows_heredocs(backend):
    return int(backend.containers.engine.api.version()["Version"].split(".")[0]) >= 23


@pytest.mark.heavy
def test_a_task_that_reads_targetarch_gets_its_reward(builder, tmp_path):
    architecture = Platform.parse(builder.containers.engine.platform).architecture
    text = (
        f"FROM --platform=$BUILDPLATFORM termbench/debian:1 AS for-{architecture}\nFROM for-${{TARGETARCH}}\n"
        "ARG TARGETARCH\nARG TARGETPLATFORM\nARG TARGETOS=mine\nWORKDIR /app\n"
        f"RUN echo $TARGETARCH $TARGETPLATFORM $TARGETOS > /made-for # {uuid.uuid4()}\n"
    )
    check = f'[ "$(cat /made-for)" = "{architecture} linux/{architecture} mine" ]'
    task = write_task(tmp_path, files={"environment/Dockerfile": text, "tests/test.sh": verifier(check)})
    assert attempt(task, builder).score.raw_reward == 1


@pytest.mark.heavy
def test_file_arguments_target_and_ignored_files_from_windows(builder, start_on, dockerfile):
    text = (
        "ARG BASE\nFROM $BASE AS wanted\nARG WORD=no\nCOPY . /context\nRUN echo \\\n  $WORD > /word\n"
        "FROM wanted\nRUN false\n"
    )
    arguments = (("BASE", "termbench/debian:1"), ("WORD", "a=b, c"))
    options = {"file": "../elsewhere/Build", "args": arguments, "target": "wanted"}
    image = dockerfile(text, *KEPT, *IGNORED, encoding="utf-16", newline="\r\n", **options)
    (image.context / ".dockerignore").write_text("*")
    (image.context / "../elsewhere/Build.dockerignore").write_text(IGNORE, "utf-8-sig", newline="\r\n")
    workspace = start_on(builder, image=image)
    assert out(workspace, "cat /word") == "a=b, c"
    assert out(workspace, "find /context -type f -printf '%P\\n' | sort").split() == [".dockerignore", *KEPT]


def test_only_files_that_a_build_is_given_are_in_its_key(dockerfile):
    image = dockerfile(FROM, *KEPT, *IGNORED)
    (image.context / ".dockerignore").write_text(IGNORE)
    for name in (*KEPT, *IGNORED):
        before = BuildContext.read(image).key()
        (image.context / name).write_text("changed")
        assert (BuildContext.read(image).key() != before) == (name in KEPT), name


def test_an_ignored_folder_is_not_entered(dockerfile, monkeypatch):
    image = dockerfile(FROM, "large/deep/file", "src/file")
    (image.context / ".dockerignore").write_text("large\n!src/*.md\n")
    entered, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: entered.append(path.name) or scandir(path))
    assert BuildContext.read(image).files() == [".dockerignore", "Dockerfile", "src", "src/file"]
    assert entered == ["context", "src"]


@pytest.mark.heavy
def test_each_argument_and_target_has_its_own_image(classic, dockerfile):
    image = dockerfile("FROM scratch AS one\nARG A=0\nENV A=$A\nFROM one\nENV A=last\n")
    options = [{}, {"target": "one"}, {"target": "one", "args": (("A", "1"),)}]
    assert [resolve(classic, Dockerfile(image.context, **each)).env["A"] for each in options] == ["last", "0", "1"]


@pytest.mark.heavy
def test_buildkit_syntax_is_built_whatever_builder_is_selected(buildkit, start_on, dockerfile, monkeypatch):
    monkeypatch.setenv("BUILDX_BUILDER", "somewhere-else")
    text = "COPY --chmod=751 Dockerfile /file\nRUN --mount=type=bind,target=/context cp /context/Dockerfile /copy\n"
    assert out(start_on(buildkit, image=dockerfile(FROM + text)), "test -s /copy && stat -c %a /file") == "751"


@pytest.mark.heavy
def test_a_here_document_is_built_or_the_engine_s_buildkit_is_named(buildkit, start_on, dockerfile):
    image = dockerfile(FROM + HEREDOC, encoding="utf-8-sig", newline="\r\n")
    if knows_heredocs(buildkit):
        assert out(start_on(buildkit, image=image), "wc -c < /answer") == "3"
    else:
        with pytest.raises(AttemptError, match=r"the BuildKit of Docker .* does not know a here-document \(line 2\)"):
            resolve(buildkit, image)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("text", "feature"),
    [(HEREDOC, "a here-document"), ("RUN \\\n --mount=type=cache,target=/c true\n", "`RUN --mount`")],
)
def test_the_classic_builder_names_buildkit(classic, dockerfile, text, feature):
    with pytest.raises(AttemptError, match=rf"{feature} \(line 2\) needs BuildKit.*DOCKER_BUILDKIT turns it off"):
        resolve(classic, dockerfile(FROM + text))


@pytest.mark.heavy
def test_with_no_docker_command_the_classic_builder_is_used(docker, dockerfile, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    backend = create_backend("docker", print)
    assert resolve(backend, dockerfile("FROM scratch\nENV A=1\n")).env["A"] == "1"
    with pytest.raises(AttemptError, match=r"`COPY --chmod`.*needs BuildKit.*no `docker` command.*buildx"):
        resolve(backend, dockerfile("FROM scratch\nCOPY --chmod=700 Dockerfile /\n"))


@pytest.mark.heavy
def test_another_failure_is_short_and_plain_and_does_not_name_buildkit(builder, buildkit, dockerfile):
    mount = "--mount=type=tmpfs,target=/t " if builder is buildkit else ""
    text = f"RUN {mount}seq 20000; printf '\\033[31m%s reasons\\033[0m\\n' $((6 * 7)); exit 3\n"
    with pytest.raises(AttemptError, match="42 reasons\n") as raised:
        resolve(builder, dockerfile(FROM + text))
    message = str(raised.value)
    assert "Dockerfile: 42 reasons (" in message.partition("\n")[0]  # A run's summary has only that line.
    assert len(message) < 5000
    assert [word for word in ("\x1b", "\\x1b", "BuildKit") if word in message] == []


@pytest.mark.heavy
def test_a_base_image_that_cannot_be_pulled_is_named_first(buildkit, dockerfile):
    with stand_in_registry() as registry, pytest.raises(AttemptError) as raised:
        resolve(buildkit, dockerfile(f"FROM {registry.host}/absent:14\n"))
    assert f"Dockerfile: cannot pull {registry.host}/absent:14: " in str(raised.value).partition("\n")[0]


@pytest.mark.heavy
def test_the_standard_syntax_image_is_done_without_if_it_cannot_be_pulled(buildkit, dockerfile):
    text = "FROM scratch\nCOPY --chmod=700 Dockerfile /\nENV A=1\n"
    with stand_in_registry() as registry:
        assert resolve(buildkit, dockerfile(f"# syntax={registry.host}/docker/dockerfile:1\n{text}")).env["A"] == "1"
        with pytest.raises(AttemptError, match="another/language"):
            resolve(buildkit, dockerfile(f"# syntax={registry.host}/another/language:1\n{text}"))


def is_running(mark):
    return any(process.info["cmdline"] == ["sleep", mark] for process in psutil.process_iter(["cmdline"]))


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("name", "end"),
    [("buildkit", "time"), ("buildkit", signal.SIGKILL), ("buildkit", signal.SIGINT), ("classic", signal.SIGINT)],
)
def test_no_build_is_left_running(request, our_image, dockerfile, name, end):
    backend = request.getfixturevalue(name)
    mark = f"600.{uuid.uuid4().int % 10**9}"
    image = dockerfile(f"{FROM}RUN sleep {mark}\n", timeout=3)
    if end == "time":
        with pytest.raises(AttemptError, match="it took more than 3 s"):
            resolve(backend, image)
        wait_until(lambda: not is_running(mark))
        return
    script = f"""
import pathlib, sys
from pytest_termbench.workspace.registry import create_backend
from pytest_termbench.workspace.spec import Dockerfile, WorkspaceSpec
try:
    create_backend("docker", print).start(WorkspaceSpec(image=Dockerfile(pathlib.Path({str(image.context)!r}))))
except KeyboardInterrupt:
    sys.stdin.read()
"""
    environment = os.environ | {"DOCKER_BUILDKIT": "1" if name == "buildkit" else "0"}
    with subprocess.Popen([sys.executable, "-c", script], env=environment, stdin=subprocess.PIPE) as run:
        try:
            wait_until(lambda: is_running(mark))
        finally:
            run.send_signal(end)
        wait_until(lambda: not is_running(mark))
        run.communicate(timeout=LONG)


@pytest.mark.heavy
def test_a_user_s_bridge_network_does_not_change_that_of_builds(docker):
    api, before = docker.containers.engine.api, docker.containers.engine.build_network
    network = api.create_network(f"test-{uuid.uuid4().hex}", driver="bridge", internal=True)
    try:
        assert create_backend("docker", print).containers.engine.build_network == before
    finally:
        api.remove_network(network["Id"])


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("RUN echo $((1 << 2)) '<<EOF' --mount\nCOPY --from=a --chown=1 a b\n# RUN --mount=x\n", []),
        ("RUN cat <<'A' <<-B > f\nCOPY --link a b\nA\n\tB\nadd --chmod=7 a b\n", ["a here-document", "`ADD --chmod`"]),
        ("# escape=`\nRUN `\n# why\n  --network=none true\nRUN --network=host true\n", ["`RUN --network`"]),
    ],
)
def test_buildkit_s_syntax_is_told_from_what_looks_like_it(text, names):
    assert [feature.name for feature in dockerfiles.features(text)] == names
