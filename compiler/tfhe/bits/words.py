"""Integer arithmetic on the literals of an XOR-AND graph."""

from collections.abc import Callable, Sequence
from itertools import repeat

from lathe.compiler.frontends.circuits.builder import Builder
from lathe.compiler.frontends.circuits.model import FALSE, TRUE

Word = tuple[int, ...]
"""An integer in two's complement, from its lowest bit. The last literal is the sign, and repeats for ever."""


def width_of(low: int, high: int) -> int:
    """Counts the bits of a range, with a sign only if it has negative values."""
    return high.bit_length() if low >= 0 else max(~low, high).bit_length() + 1


def word_of(value: int) -> Word:
    return (*(value >> place & 1 for place in range(max(value, ~value).bit_length())), int(value < 0))


def value_of(word: Word) -> int | None:
    """Returns the integer that a word is, if it is a constant."""
    if max(word) > TRUE:
        return None
    return sum(bit << place for place, bit in enumerate(word)) - (word[-1] << len(word))


def padded(word: Word, width: int) -> Word:
    return word[:width] + word[-1:] * (width - len(word))


def trimmed(bits: Sequence[int]) -> Word:
    """Drops the repeats of a sign."""
    length = len(bits)
    while length > 1 and bits[length - 2] == bits[-1]:
        length -= 1
    return tuple(bits[:length])


def within(word: Word, low: int, high: int) -> Word:
    """Drops the bits that a value in low..high cannot have. They need not have been right."""
    width = width_of(low, high)
    if len(word) <= width and (low < 0 or word[-1] == FALSE):
        return word
    return trimmed(padded(word, width) + (FALSE,) * (low >= 0))


class Words:
    def __init__(self, gates: Builder) -> None:
        self._gates = gates

    def bitwise(self, gate: Callable[..., int], *words: Word) -> Word:
        return trimmed(list(map(gate, *map(padded, words, repeat(max(map(len, words)))))))

    def inverted(self, a: Word) -> Word:
        return tuple(bit ^ 1 for bit in a)

    def added(self, a: Word, b: Word, width: int, carry: int = FALSE) -> Word:
        """Returns a + b + carry, which is right in its lowest `width` bits."""
        g, bits, width = self._gates, [], min(width, max(len(a), len(b)) + 1)
        for x, y in zip(padded(a, width), padded(b, width), strict=True):
            bits.append(g.xor(half := g.xor(x, y), carry))
            carry = g.or_(g.and_(x, y), g.and_(half, carry)) if len(bits) < width else FALSE
        return trimmed(bits)

    def subtracted(self, a: Word, b: Word, width: int) -> Word:
        return self.added(a, self.inverted(b), width, TRUE)

    def multiplied(self, a: Word, b: Word, width: int) -> Word:
        """Adds a shifted copy of one factor for each bit of the other that may be set."""
        a, b = sorted((a, b), key=lambda word: len(word) - word.count(FALSE))
        product: Word = (FALSE,)
        for place, bit in enumerate(a[:width]):
            if bit != FALSE:
                row = (FALSE,) * place + tuple(self._gates.and_(bit, each) for each in b[: width - place])
                product = (self.subtracted if place == len(a) - 1 else self.added)(product, row, width)
        return product

    def less(self, a: Word, b: Word) -> int:
        return self.subtracted(a, b, max(len(a), len(b)) + 1)[-1]

    def differ(self, a: Word, b: Word) -> int:
        return self._gates.any(self.bitwise(self._gates.xor, a, b))

    def chosen(self, condition: int, a: Word, b: Word) -> Word:
        """Returns a if the condition holds, and b if not."""
        g = self._gates
        return self.bitwise(lambda x, y: g.xor(y, g.and_(condition, g.xor(x, y))), a, b)

    def shifted(self, a: Word, count: Word, direction: int, width: int) -> Word:
        """Shifts left if the direction is 1, and right if it is -1. The count is not negative."""
        for place, bit in enumerate(count[:-1]):
            if bit != FALSE:
                moved = ((FALSE,) * min(1 << place, width) + a)[:width] if direction > 0 else a[1 << place :] or a[-1:]
                a = moved if bit == TRUE else self.chosen(bit, moved, a)
        return a
