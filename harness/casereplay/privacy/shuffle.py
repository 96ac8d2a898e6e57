"""A keyed permutation of the numbers below a bound. A hash would be simpler, but two ids could then share a value."""

from hashlib import shake_256
from math import isqrt

_ROUNDS = range(8)


def shuffled(key: bytes, number: int, bound: int) -> int:
    """The next number along one secret cycle through them all, so that none stands for itself."""
    return _walk(key, (_walk(key, number, bound, 1) + 1) % bound, bound, -1)


def _walk(key: bytes, number: int, bound: int, way: int) -> int:
    """A Feistel network on a square that holds the bound, repeated until it lands below it. -1 undoes 1."""
    side = isqrt(bound - 1) + 1
    size = side.bit_length() // 8 + 8
    start = key + b"%x:" % bound
    while True:
        halves = list(divmod(number, side))
        for n in _ROUNDS[::way]:
            noise = shake_256(start + b"%d:%x" % (n, halves[1 - n % 2])).digest(size)
            halves[n % 2] = (halves[n % 2] + way * int.from_bytes(noise)) % side
        if (number := halves[0] * side + halves[1]) < bound:
            return number
