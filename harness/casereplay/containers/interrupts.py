"""Delays Ctrl-C during the steps that would leave a container behind if they were cut short."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Makes a signal that arrives during the block take effect at its end."""
    if threading.current_thread() is not threading.main_thread():
        yield  # Python interrupts only the main thread.
        return

    arrived: list[int] = []
    previous_handlers = {}
    for number in _ENDING_SIGNALS:
        # A handler that was not set from Python reads as None, and could not be put back.
        if signal.getsignal(number) is not None:
            previous_handlers[number] = signal.signal(number, lambda received, _: arrived.append(received))
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
        if arrived:
            signal.raise_signal(arrived[0])
