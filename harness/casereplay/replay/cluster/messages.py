"""What passes between a run and each of its hosts. It travels as JSON, and is validated at both ends."""

from casereplay.model.base import Digest, Frozen
from casereplay.model.trial import Call, Status
from casereplay.model.usage import Usage
from casereplay.replay.jobs import Job


class HostRequest(Frozen):
    lanes: int | None = None
    """How many trials to run at once, from when those in flight have ended."""
    chunks: dict[Digest, str] = {}
    scenes: tuple[tuple[str, tuple[int, ...]], ...] = ()
    """Each scene, with the numbers of the trials to run on it."""
    dropped: tuple[Digest, ...] = ()
    """Chunks that no later trial may count on."""
    drain: bool = False
    """Start no more of the trials that were ordered, and say when the rest have ended."""


class TrialProgress(Frozen):
    """All that one host has seen of a trial."""

    number: int
    ended: bool
    calls: tuple[Call, ...]
    earlier_replies: tuple[str, ...]
    cut_tries: tuple[tuple[Call, ...], ...]
    cut_replies: tuple[tuple[str, ...], ...]
    usage: Usage | None
    interrupted: bool
    status: Status
    reply: str
    error: str | None
    seconds: float
    unpinned_files: tuple[str, ...]
    output: str

    @classmethod
    def of(cls, number: int, job: Job) -> "TrialProgress":
        same = {name: getattr(job, name) for name in cls.model_fields.keys() - {"number", "ended", "calls"}}
        return cls(number=number, ended=job.revision > 0, calls=job.made, **same)

    def add_to(self, job: Job, before: "TrialProgress") -> None:
        """`before` is what the trial had done when this host was given it."""
        job.calls, job.earlier_replies = list(self.calls), list(self.earlier_replies)
        job.cut_tries = [*before.cut_tries, *self.cut_tries]
        job.cut_replies = [*before.cut_replies, *self.cut_replies]
        job.usage = before.usage + self.usage if before.usage and self.usage else before.usage or self.usage
        job.status, job.reply, job.error, job.interrupted = self.status, self.reply, self.error, self.interrupted
        job.seconds = round(before.seconds + self.seconds, 3)
        job.add_unpinned(self.unpinned_files)
        job.output = self.output


class HostReport(Frozen):
    trials: tuple[TrialProgress, ...] = ()
    usage: Usage | None = None
    """What models have answered since the last report."""
    lanes: int | None = None
    """The agent is imported, and this many trials can run at once."""
    drained: bool = False
    stopped: str | None = None
    """An outage or a fault of set-up, which would meet the trials of other hosts too."""
    is_misconfigured: bool = False
    unfit: str | None = None
    """Why this host cannot run the agent at all."""
    lost: str | None = None
    """Why nothing more will come from it."""
