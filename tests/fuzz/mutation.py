"""Seeded damage to a sound file. CASEREPLAY_FUZZ=50 tries fifty times as many inputs, the usual ones first."""

import os
import random
from contextlib import contextmanager

from casereplay import InputError

EFFORT = int(os.environ.get("CASEREPLAY_FUZZ", "1"))
ODD_BYTES = [b"\0", b"\xff", b"\xef\xbb\xbf", b"\r", b"\n", b"\t", b'"', b"\xed\xa0\x80", "\x85\u2028٣²İß😀".encode()]


def draws(usual):
    return (random.Random(seed) for seed in range(usual * EFFORT))


def mutated(draw, content, tokens):
    """One to three cuts, copies, changed bytes or inserted tokens."""
    for _ in range(draw.randint(1, 3)):
        start = draw.randrange(len(content) + 1)
        end, other = start + draw.choice([0, 0, 1, 2, 8, 60]), draw.randrange(len(content) + 1)
        new = [b"", draw.randbytes(1), content[other : other + 40], draw.choice(ODD_BYTES), *draw.choices(tokens, k=4)]
        content = content[:start] + draw.choice(new) + content[end:]
    return content[: draw.randrange(len(content) + 1)] if draw.random() < 0.03 else content


@contextmanager
def read_or_refused(given):
    """A refusal must be printable, and not repeat a long input whole. Anything else that is raised is a fault."""
    try:
        yield
    except InputError as refusal:
        assert 0 < len(str(refusal).encode()) < 20_000, given
    except BaseException as fault:  # polars' panics are no Exception
        fault.add_note(f"The input was {given!r}"[:5000])
        raise
