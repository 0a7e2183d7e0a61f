#!/usr/bin/env python3
"""A STAND-IN for Pilot, run only inside a workspace. It keeps Pilot's contract, traps included.

The traps: exit status 0 after any failure, variables expanded in the configuration, a banner that echoes the
instruction, indented events, a cost for the first run alone, no gates in the file unless they passed, and
`.claude/settings.json` left in the project.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path

VERSION = "v2.100.0-stand-in"


def claude(executor, prompt):
    command = [executor["claude_code"]["command"], "--model", executor["model_routing"]["complex"], "-p"]
    command += ["--verbose", "--output-format", "stream-json", "--dangerously-skip-permissions"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        process.stdin.write(prompt)
        process.stdin.close()
        for line in process.stdout:
            print("   " + line, end="", flush=True)
    return process.returncode


def work(config, instruction):
    gates, prompt = config["quality"]["gates"], instruction
    for retries in range(config["quality"]["on_failure"]["max_retries"] + 1):
        if claude(config["executor"], prompt):
            return {"Error": "unknown: exit status 1"}
        runs = [subprocess.run(gate["command"], shell=True, capture_output=True, text=True) for gate in gates]
        if not any(run.returncode for run in runs):
            passed = [{"Name": gate["name"], "Passed": True} for gate in gates]
            return {"Success": True, "QualityGates": {"AllPassed": True, "Gates": passed, "TotalRetries": retries}}
        prompt = "Quality Gate Retry\n" + "".join(run.stdout + run.stderr for run in runs)[:2000] + instruction
    return {"Error": f"quality gates failed after {retries} auto-retries"}


def main():
    if sys.argv[1:] == ["version"]:
        return print(f"Pilot {VERSION}")
    parser = argparse.ArgumentParser()
    for flag in ("--local", "--verbose"):
        parser.add_argument(flag, action="store_true", required=True)
    for name in ("--project", "--result-json", "instruction"):
        parser.add_argument(name)
    arguments = parser.parse_args(sys.argv[2:])
    os.chdir(arguments.project)
    subprocess.run(["git", "rev-parse", "--git-dir"], check=True, capture_output=True)
    text = (Path.home() / ".pilot/config.yaml").read_text()
    config = json.loads(re.sub(r"\$(\w+|[?$])", lambda name: os.environ.get(name[1], ""), text))
    print(f"Task:\n{arguments.instruction}", flush=True)
    if config["executor"]["hooks"]["enabled"]:
        Path(".claude").mkdir(exist_ok=True)
        Path(".claude/settings.json").write_text("{}")
    report = {"Success": False, "Error": "", "QualityGates": None, "EstimatedCostUSD": 0.01}
    Path(arguments.result_json).write_text(json.dumps(report | work(config, arguments.instruction)))
    return 0


if __name__ == "__main__":
    sys.exit(main())
