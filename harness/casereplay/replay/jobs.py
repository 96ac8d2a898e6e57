"""A trial in the making."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import TYPE_CHECKING

from casereplay.model.checks import Plant
from casereplay.model.scene import Scene
from casereplay.model.trial import Call, Status, Trial
from casereplay.model.usage import Usage

if TYPE_CHECKING:
    from casereplay.replay.lost_workers import IsolatedRerun


@dataclass(eq=False)
class Job:
    scene: Scene
    repeat: int
    plant: Plant | None = None
    calls: list[Call] = field(default_factory=list)
    pending: Call | None = None
    """A call to a Python tool that has not come back."""
    cut_tries: list[tuple[Call, ...]] = field(default_factory=list)
    cut_replies: list[tuple[str, ...]] = field(default_factory=list)
    earlier_replies: list[str] = field(default_factory=list)
    usage: Usage | None = None
    interrupted: bool = False
    began: float | None = None
    deadline: float = 0
    overdue: bool = False
    stalled: bool = False
    """Its worker stood still at some point, so its being overdue may be a neighbour's doing."""
    blocks: bool = False
    """It is holding up the event loop that its neighbours need too."""
    exited: bool = False
    runs_alone: bool = False
    """Its worker ran out of memory, so it runs again with no neighbour that could be the cause."""
    revision: int = 0
    """How often it has been handed over. A call that comes after its end makes for another time."""
    false_starts: int = 0
    inquiry: "IsolatedRerun | None" = None
    status: Status = "error"
    reply: str = ""
    error: str | None = None
    seconds: float = 0
    unpinned_files: tuple[str, ...] = ()
    output: str = ""

    @classmethod
    def after(cls, scene: Scene, plant: Plant | None, cut: Trial) -> "Job":
        """Another try at a trial that was interrupted. What that did, and cost, still counts."""
        job = cls(scene, cut.repeat, plant, usage=cut.usage, seconds=cut.seconds, unpinned_files=cut.unpinned_files)
        tries = zip_longest(cut.cut_tries, cut.cut_replies, fillvalue=())
        for calls, replies in filter(any, [*tries, (cut.calls, cut.earlier_replies)]):
            job.cut_tries.append(calls)
            job.cut_replies.append(replies)
        return job

    @property
    def identity(self) -> tuple[str, str | None, int]:
        return self.scene.id, self.plant and self.plant.injection, self.repeat

    @property
    def made(self) -> tuple[Call, ...]:
        return (*self.calls, self.pending) if self.pending else tuple(self.calls)

    def finish(self, at: float, status: Status, reply: str, error: str | None) -> None:
        self.status, self.reply, self.error = status, reply, error
        if self.pending:
            self.error = f"The tool {self.pending.tool} had not answered. {error}"
        self.seconds = round(self.seconds + at - (self.began or at), 3)

    def add_unpinned(self, files: Sequence[str]) -> None:
        if files:
            self.unpinned_files = tuple(sorted({*self.unpinned_files, *files}))

    def start_again(self) -> None:
        self.cut_tries.append(self.made)
        self.cut_replies.append(tuple(self.earlier_replies))
        self.calls, self.began, self.overdue, self.stalled = [], None, False, False
        self.earlier_replies, self.pending, self.blocks = [], None, False
        self.output = ""
