"""What a command or a container prints: its reply, and its log."""

import threading

from casereplay.agents.live_trial import LiveTrial, UnfinishedTrialError, too_long
from casereplay.model.limits import SizeLimit
from casereplay.model.words import quoted
from casereplay.privacy.secret_masks import masked
from casereplay.system.processes import how_it_ended
from casereplay.user_code.output_capture import current_log

_MOST_LOG = 50_000_000
_TAIL = 20_000


class AgentOutput:
    def __init__(self, trial: LiveTrial) -> None:
        self._trial = trial
        self._log = current_log()
        self._reply = bytearray()
        self._tail = b""
        self._logged = 0
        self._most = 4 * SizeLimit.REPLY.most + 8
        """So many bytes of UTF-8 are sure to be too many characters."""
        self._lock = threading.Lock()

    def write(self, stream: int, data: bytes) -> None:
        with self._lock:
            if stream == 1:
                self._reply += data[: self._most + 1 - len(self._reply)]
                return
            self._tail = (self._tail + data)[-_TAIL:]
            if self._log:
                self._log.write(data)
            self._logged += len(data)

    def should_stop(self) -> bool:
        return len(self._reply) > self._most or self._logged > _MOST_LOG or self._trial.should_stop()

    def reply(self, code: int | None) -> str:
        """`code` is None if the agent had to be stopped."""
        if len(self._reply) > self._most:
            raise too_long()
        if self._logged > _MOST_LOG:
            raise UnfinishedTrialError(f"The agent's log went past {_MOST_LOG:,} bytes.")
        if code is None:
            raise (
                self._trial.timer.expired()
                if self._trial.timer.left <= 0
                else UnfinishedTrialError("The agent was stopped.")
            )
        if code:
            lines = masked(self._tail.decode(errors="replace")).strip().splitlines()
            raise UnfinishedTrialError(
                f"The agent {how_it_ended(code)}."
                + "".join(f" Its last line was {quoted(x, most=300)}." for x in lines[-1:])
            )
        return self._reply.decode("utf-8-sig", "replace").replace("\r\n", "\n").rstrip("\n")
