"""Putting off Ctrl-C for the steps that would leave a container behind if they were cut short."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal that arrives in the block takes effect at its end."""
    if threading.current_thread() is not threading.main_thread():
        yield  # Python interrupts the main thread alone.
        return
    arrived: list[int] = []
    # A handler that was not set from Python reads as None, and could not be put back.
    endings = {signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)}
    numbers = [number for number in endings if signal.getsignal(number) is not None]
    handlers = {number: signal.signal(number, lambda number, _: arrived.append(number)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if arrived:
            signal.raise_signal(arrived[0])
