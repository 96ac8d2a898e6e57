"""Takes a study through the `openai` agent with a real small model, and checks what the run recorded.

python -m tests.real.small_model

The study is `example` in the folder that CASEREPLAY_REFERENCE names, or else the bundled `frameworks`. This shows the
plumbing. The model is far too small to pass the gates, and its verdict does not count towards the exit code.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from shutil import copyfile
from tempfile import TemporaryDirectory

from ruamel.yaml import YAML

import casereplay
from tests.real.llama import MODEL, served
from tests.support import COMMAND, Desk, example_desk

BRIEF = "You handle a customer's request. Look up their records with the tools, then call one tool that decides it.\n"
AGENT = {
    "openai": "whichever-is-loaded",  # so the real name can only have come from the server
    "brief": "small.md",
    "key_variable": "SMALL_MODEL_KEY",  # so a real OPENAI_API_KEY is not sent
    # The model calls tools only when it must, and then it can never reply, so each trial ends at `max_steps`.
    "settings": {"tool_choice": "required", "max_tokens": 100, "temperature": 0},
    "max_steps": 3,
    "timeout": 600,
}


def study_in(folder):
    if not (reference := os.environ.get("CASEREPLAY_REFERENCE")):
        return example_desk(folder, "frameworks")
    source = Path(reference, "example")
    if not (source / "casereplay.yaml").is_file():
        sys.exit(f"There is no study in {source}.\nSet CASEREPLAY_REFERENCE to the folder above one, or unset it.")
    for file in filter(Path.is_file, source.iterdir()):
        copyfile(file, folder / file.name)
    return Desk(folder, YAML(typ="safe").load(folder / "casereplay.yaml"))


def replay(desk):
    command = [*COMMAND, "run", "small", "--repeats", "1", "--concurrency", "1", "--json"]
    environment = os.environ | {"SMALL_MODEL_KEY": "none", "no_proxy": "127.0.0.1"}
    done = subprocess.run(command, cwd=desk.folder, env=environment, stdout=subprocess.PIPE)
    if done.returncode == 2 or not done.stdout:
        sys.exit("The run stopped; see above.")
    return json.loads(done.stdout)


def checks(trials, cases):
    usages = [trial.usage for trial in trials if trial.usage]
    answered = [call for trial in trials for call in trial.calls if call.status == "ok"]
    is_whole = len(usages) == len(trials) == cases > 0
    return {
        "every case has a trial that reached the model": is_whole and not any(t.interrupted for t in trials),
        "every trial called a tool": all(trial.calls for trial in trials),
        "the sandbox carried out a call with arguments": any(call.arguments for call in answered),
        "the model's name is the server's": {usage.models for usage in usages} == {(MODEL,)},
        "every answer's tokens were counted": all(
            u.input_tokens and u.output_tokens and not u.uncounted for u in usages
        ),
    }


def tally(items):
    return ", ".join(f"{number} {item}" for item, number in Counter(items).most_common())


def figures(result, trials, seconds):
    usages, times = [trial.usage for trial in trials if trial.usage], [trial.seconds for trial in trials]
    total = sum(usages[1:], usages[0]) if usages else None
    return {
        "model": total and ", ".join(total.models),
        "trials": tally(trial.status for trial in trials),
        "calls": tally(f"{call.tool} ({call.status})" for trial in trials for call in trial.calls),
        "decisions": tally(trial.decision for trial in trials),
        "tokens": total and f"{total.input_tokens} in ({total.cached_tokens} cached), {total.output_tokens} out",
        "seconds": f"{seconds:.0f} in all; a trial's median {statistics.median(times):.1f}, longest {max(times):.1f}",
        "verdict": result["verdict"],
    }


def main():
    os.environ.pop("CASEREPLAY_STORE", None)
    with TemporaryDirectory() as folder:
        desk = study_in(Path(folder)).write("small.md", BRIEF)
        with served(alias=MODEL) as base_url:
            desk.set({"agents.small": AGENT | {"base_url": base_url}})
            began = time.perf_counter()
            result = replay(desk)
            seconds = time.perf_counter() - began
        trials, cases = desk.trials(), len(list(casereplay.cases(desk.study)))
    for name, value in {"study": desk.settings["name"], **figures(result, trials, seconds)}.items():
        print(f"{name:<10} {value}")
    found = checks(trials, cases)
    for claim, holds in found.items():
        print(f"{'ok' if holds else 'FAILED':<10} {claim}")
    return 0 if all(found.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
