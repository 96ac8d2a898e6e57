"""Looking at one run's share of an engine that other tests are using too."""

import time


def containers_of(engine, run=None):
    return engine.client.api.containers(all=True, filters=_of(engine, run))


def volumes_of(engine, run=None):
    return engine.client.api.volumes(filters=_of(engine, run))["Volumes"] or []


def eventually(condition):
    """The limit is only so that a bug fails the test instead of hanging it."""
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def _of(engine, run):
    return {"label": f"casereplay.run={run or engine.labels['casereplay.run']}"}
