"""Two small tasks, in each format, and a scripted model that gets the second right only when a gate objects."""

import textwrap

IMAGE = "termbench/debian:1"
GATE = '[ ! -e hard.txt ] || grep -qx ok hard.txt || { echo "the gate objects to $(cat hard.txt)"; exit 1; }'


def plan(prompt):
    if "Write ok to easy.txt" in prompt:
        return ["echo ok > easy.txt"]
    return ["echo ok > hard.txt" if "objects to okay" in prompt else "echo okay > hard.txt"]


def write_task(folder, name, seconds=300):
    """A Terminal-Bench task that asks for `name`.txt."""
    files = {
        "instruction.md": f"Write ok to {name}.txt",
        "task.toml": f"""\
            [agent]
            timeout_sec = {seconds}
            [environment]
            docker_image = "{IMAGE}"
            workdir = "/app"
            """,
        "environment/notes.txt": "",
        "tests/test.sh": """\
            #!/bin/bash
            python3 -m pytest -p no:cacheprovider -rA /tests/test_outputs.py && reward=1 || reward=0
            echo $reward > /logs/verifier/reward.txt
            """,
        "tests/test_outputs.py": f"""\
            def test_text():
                text = open("/app/{name}.txt").read()
                assert text == "ok\\n", "the test objects to " + text
            """,
    }
    for path, text in files.items():
        (folder / name / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / name / path).write_text(textwrap.dedent(text))
    return folder / name
