"""Times a trial in each sandbox and for each kind of agent, beside the start of the container sandbox.

python -m tests.bench.trials
"""

import os
import statistics
import time
from contextlib import ExitStack
from tempfile import TemporaryDirectory

import casereplay
from casereplay.containers.engine import open_engine
from casereplay.containers.sandbox_container import start_sandbox
from tests.containers import PYTHON_IMAGE
from tests.outside import as_command, as_service, program
from tests.providers import provider, sound
from tests.support import AGENTS, Desk

ROUNDS = 3
REPEATS = 5
SOURCE = AGENTS.replace("asyncio, ", "")  # which would be a third of a command's start


def container_start(engine):
    image, began = engine.image(PYTHON_IMAGE, "the benchmark"), time.perf_counter()
    with start_sandbox(engine, image, "the benchmark"):
        return time.perf_counter() - began


def trial_seconds(desk, agent, sandbox):
    """From the end of the first trial to the end of the last, so set-up and clean-up are in it and start-up is not."""
    ends = {}

    def progress(doing, done, _):
        if doing.startswith("Replaying"):
            ends.setdefault(done, time.perf_counter())

    options = {"sandbox": sandbox, "repeats": REPEATS, "concurrency": 1, "allow_no_calls": True, "progress": progress}
    result = casereplay.run(desk.study, agent, **options)
    assert result.tested.trials["done"] == max(ends)
    return (ends[max(ends)] - ends[1]) / (max(ends) - 1)


def main():
    os.environ.update(CASEREPLAY_SANDBOX_IMAGE=PYTHON_IMAGE, OPENAI_API_KEY="none", ANTHROPIC_API_KEY="none")
    with ExitStack() as stack:
        engine, desk = stack.enter_context(open_engine()), Desk(stack.enter_context(TemporaryDirectory()))
        url, _ = stack.enter_context(provider(sound))
        api = engine.client.api
        blank = api.create_container(PYTHON_IMAGE, ["true"])
        image = api.commit(blank, conf={"Cmd": ["python3", "-c", program(SOURCE, "sound")]})["Id"]
        api.remove_container(blank)
        stack.callback(api.remove_image, image)
        agents = {"python": desk.settings["agents"]["sound"]}
        agents |= {kind: {kind: "scripted", "base_url": url} for kind in ("openai", "anthropic")}
        stack.enter_context(as_service(desk, SOURCE, "sound"))
        agents["http"] = desk.settings["agents"]["it"]
        agents["command"] = as_command(desk, SOURCE, "sound").settings["agents"]["it"]
        desk.set({"agents": agents | {"image": {"image": image}}})
        starts, times = (
            [],
            {(kind, sandbox): [] for kind in desk.settings["agents"] for sandbox in ("embedded", "container")},
        )
        for _ in range(ROUNDS):
            starts.append(container_start(engine))
            for pair, taken in times.items():
                taken.append(trial_seconds(desk, *pair))
    start = statistics.median(starts)
    print(f"starting the container sandbox: median {start:.2f} s, from {min(starts):.2f} to {max(starts):.2f}")
    for (kind, sandbox), taken in times.items():
        median = statistics.median(taken)
        spread = f"from {1000 * min(taken):.1f} to {1000 * max(taken):.1f}"
        print(f"{kind}, {sandbox}: median {1000 * median:.1f} ms, {spread}")


if __name__ == "__main__":
    main()
