import json
import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_termbench.reporting.atif import from_atif, to_atif
from pytest_termbench.values.attempt import Attempt, Call, Step, Usage
from pytest_termbench.values.record import Transcript
from tests.support import runs
from tests.support.programs import harbor_program

RUN = runs.in_memory({"v": {"A-1": [100, 100, 100]}})
RECORD = next(iter(RUN.records.values()))

text = st.text(max_size=5)
usage = st.builds(Usage, input_tokens=st.none() | st.integers(0, 9), cost_usd=st.none() | st.floats(0, 9))
call = st.builds(
    Call,
    id=text,
    tool=text,
    arguments=st.dictionaries(text, text, max_size=2),
    command=st.none() | text,
    stdout=text,
    stderr=text,
    exit_code=st.none() | st.integers(0, 2),
    timed_out=st.booleans(),
)
step = st.builds(
    Step,
    source=st.sampled_from(["system", "user", "agent"]),
    text=text,
    reasoning=text,
    calls=st.lists(call, max_size=2),
    usage=st.none() | usage,
    cut_off=st.booleans(),
)
attempt = st.builds(Attempt, steps=st.lists(step, max_size=3), usage=usage, slips=st.lists(text, max_size=1))


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.builds(Transcript, prompt=text, attempt=attempt, diff=text, logs=st.dictionaries(text, text, max_size=1)))
def test_any_transcript_reads_back_the_same(transcript):
    written = json.dumps(to_atif(RECORD, transcript, run_id="run", version="1"))
    assert from_atif(json.loads(written)) == transcript


def test_commands_and_output_are_where_other_readers_look():
    told = runs.transcript("ls", stdout="out\n", stderr="err\n")
    steps = to_atif(RECORD, told, run_id="run", version="1")["steps"]
    assert [(step["step_id"], step["source"]) for step in steps] == [(1, "user"), (2, "agent"), (3, "agent")]
    assert steps[1]["tool_calls"] == [{"tool_call_id": "1", "function_name": "bash", "arguments": {"command": "ls"}}]
    assert steps[1]["observation"] == {"results": [{"source_call_id": "1", "content": "out\nerr\n"}]}


@pytest.mark.opt_in
def test_harbors_validator_accepts_traces(tmp_path):
    python = harbor_program("python")
    full = {"reasoning": "hm", "usage": Usage(input_tokens=3, cost_usd=0.1), "calls": [Call(id="1"), Call(id="1")]}
    odd = Transcript(attempt=Attempt(steps=[Step(source="user", **full), Step(source="agent", cut_off=True, **full)]))
    told = [runs.transcript(stdout=runs.HOSTILE), Transcript(), odd]
    run = runs.store(tmp_path / "run", RUN.manifest, zip(RUN.records.values(), told, strict=True))
    for record in run.records.values():
        command = [python, "-m", "harbor.utils.trajectory_validator", run.folder / record.trace]
        subprocess.run(
            command, check=True, env={**os.environ, "HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        )
