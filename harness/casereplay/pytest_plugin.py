"""Makes each incident a test: `pytest --casereplay-agent NAME`. Without an agent it does nothing."""

from collections.abc import Iterator
from pathlib import Path

import pytest

_AGENT, _STUDY, _DRAWS = "casereplay_agent", "casereplay_study", "casereplay_max_draws"
_OPTIONS = {
    _AGENT: "The study's agent, to replay each incident against.",
    _STUDY: "The study file or its folder. By default, pytest's root folder.",
    _DRAWS: "The most draws for one incident.",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    for name, meaning in _OPTIONS.items():
        parser.getgroup("casereplay").addoption("--" + name.replace("_", "-"), dest=name, help=meaning)
        parser.addini(name, meaning)


def _as_text(message: str) -> str:
    from casereplay.model.words import visible
    from casereplay.privacy.secret_masks import masked

    return visible(masked(message))


def _setting(config: pytest.Config, name: str) -> str:
    return str(config.getoption(name) or config.getini(name) or "")


@pytest.hookimpl(tryfirst=True)  # so that -k and --deselect see them
def pytest_collection_modifyitems(session: pytest.Session, config: pytest.Config, items: list[pytest.Item]) -> None:
    """Added here, and not as a file is found, so that a study outside `testpaths` is not passed over in silence."""
    if not _setting(config, _AGENT):
        return
    import casereplay  # this file is loaded in every pytest run on the machine, and must cost it nothing

    base = config.invocation_params.dir if config.getoption(_STUDY) else config.rootpath
    try:
        file = casereplay.Study(base / _setting(config, _STUDY)).file
        items += StudyCollector.from_parent(session, path=file, nodeid=file.name).collect()
    except casereplay.InputError as fault:
        raise pytest.UsageError(_as_text(str(fault))) from None


class StudyCollector(pytest.File):
    def collect(self) -> Iterator["IncidentTest"]:
        from casereplay import InputError, Study, incident

        if not (known := incident.summaries(Study(self.path))):
            raise InputError(f"{self.path} has no incident to check.", "Export one, or name them under `incidents`.")
        return (IncidentTest.from_parent(self, name=one.incident) for one in known)


class IncidentTest(pytest.Item):
    def runtest(self) -> None:
        from casereplay import InputError, Study, incident
        from casereplay.incidents.differences import short
        from casereplay.incidents.rates import MOST_DRAWS

        agent, most = _setting(self.config, _AGENT), _setting(self.config, _DRAWS) or str(MOST_DRAWS)
        try:
            if not most.isdecimal():
                raise InputError(f"{_DRAWS} is {most!r}.", "Give a whole number.")
            check = incident.check(Study(self.path), agent, tickets=[self.name], max_draws=int(most))
        except InputError as fault:
            raise pytest.fail.Exception(_as_text(str(fault)), pytrace=False) from None
        [one] = check.incidents
        if one.verdict != "pass":  # what could not be judged is no pass either
            state = "failed again" if one.verdict == "fail" else "is unresolved"
            brief = f"; the agent's is now {short(check.brief_hash)}" * bool(check.brief_hash)
            lines = [f"Ticket {one.ticket} {state} with the agent {agent}. {one.why}", *one.details]
            lines.append(f"Prompt revision: {short(one.prompt_hash)}{brief}.")
            pytest.fail(_as_text("\n".join(lines)), pytrace=False)

    def reportinfo(self) -> tuple[Path, int | None, str]:
        return self.path, None, f"incident {self.name}"
