"""What a run asks of whatever plays its trials: a pool of processes here, or a cluster."""

from collections.abc import Iterable, Iterator
from typing import Protocol

from casereplay.model.scene import ChunkSource
from casereplay.model.usage import Usage
from casereplay.replay.jobs import Job


class TrialRunner(Protocol):
    """`Pool` says what each of these means."""

    usage: Usage
    stopped: str | None
    was_interrupted: bool
    is_misconfigured: bool

    def start(self) -> None: ...

    def close(self) -> None: ...

    def run(self, cases: Iterable[list[Job]], trials: int, chunks: ChunkSource) -> Iterator[list[Job]]: ...

    def unfinished(self) -> list[Job]: ...

    def catch_up(self) -> None: ...
