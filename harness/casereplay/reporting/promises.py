"""Which of the three promises a run's set-up enforced, and which it took on trust."""

from typing import Literal

from casereplay.agents.kinds import find_kind
from casereplay.model.base import Frozen
from casereplay.model.run import FIRST_METHOD, Run
from casereplay.model.words import listed

_WATCHED = (
    "The tools gave only what the scene holds. The files that the agent opened through Python were watched, and a "
    "trial that opened an export, the store or the study file counts as an error. Its code was not confined, so it is "
    "trusted not to have reached the answers through a native library, another process, a copy or a network."
)


class Promise(Frozen):
    promise: str
    status: Literal["enforced", "partly enforced", "on trust"]
    why: str


def promises(run: Run) -> tuple[Promise, ...]:
    kind = find_kind(run.profile.kind)
    endpoint = run.profile.endpoint
    caveat = ""
    if kind.is_confined and endpoint:
        caveat += f" Its one way out was a relay to {endpoint}, whose models are trusted to have no tools of their own."
    if run.tool_code:
        caveat += f" These tools are the study's own Python, which is not confined: {listed(run.tool_code, most=100)}."

    def kept(promise: str, by_the_tools: str, breach: str) -> Promise:
        why = kind.promise_template.format(by_the_tools, breach) + caveat
        if not kind.is_confined:
            return Promise(promise=promise, status="on trust", why=why)
        return Promise(promise=promise, status="partly enforced" if caveat else "enforced", why=why)

    blind = kept("The agent cannot see the answer.", "gave only what the scene holds", "reading the exports")
    if kind.runs_in_worker and run.terms.scoring_method != FIRST_METHOD:  # earlier runs were not watched
        blind = Promise(promise=blind.promise, status="partly enforced", why=_WATCHED + caveat)

    remembers = " It is trusted that the agent remembered nothing from one trial to the next."
    return (
        blind,
        kept("Its actions go nowhere.", "captured each action and passed none on", "calling a real system"),
        Promise(
            promise="A pass is earned.",
            status="enforced",
            why="Errors, silence and thin evidence never count as a pass, and every repeat must pass."
            + remembers * kind.may_remember,
        ),
    )
