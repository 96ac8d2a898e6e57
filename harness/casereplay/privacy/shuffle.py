"""A keyed permutation of the numbers below a bound. A hash would be simpler, but two ids could then share a value."""

from hashlib import shake_256
from math import isqrt

_ROUNDS = range(8)


def permute(key: bytes, number: int, bound: int) -> int:
    """Returns the next number along one secret cycle through all numbers below the bound.

    Since there is one cycle, no number stands for itself, unless it is the only one.
    """
    position = _feistel(key, number, bound, direction=1)
    next_position = (position + 1) % bound
    return _feistel(key, next_position, bound, direction=-1)


def _feistel(key: bytes, number: int, bound: int, *, direction: int) -> int:
    """Applies a Feistel network, repeatedly, until the result is below the bound. Direction -1 undoes direction 1.

    The network permutes the cells of the smallest square that holds `bound` numbers.
    """
    side = isqrt(bound - 1) + 1
    digest_size = side.bit_length() // 8 + 8
    prefix = key + b"%x:" % bound
    while True:
        halves = list(divmod(number, side))
        for round_number in _ROUNDS[::direction]:
            changing = round_number % 2
            other_half = halves[1 - changing]
            digest = shake_256(prefix + b"%d:%x" % (round_number, other_half)).digest(digest_size)
            halves[changing] = (halves[changing] + direction * int.from_bytes(digest)) % side
        number = halves[0] * side + halves[1]
        if number < bound:
            return number
