"""Sorts a network's lookups into a few classes that ask much the same of their parameters, the hardest first."""

from collections import Counter
from collections.abc import Iterator

from lathe.compiler.components import components
from lathe.compiler.linear import LinearCombination
from lathe.compiler.network import InputDigit, Linked, Network, Scaled
from lathe.compiler.tfhe.codegen import Partition, Plan
from lathe.compiler.tfhe.codegen.groups import Group, grouped
from lathe.compiler.tfhe.codegen.scales import Scales

MOST_CLASSES = 5
FINENESS_STEP = 3
"""Results whose moduli differ by fewer bits than this need about equally quiet bootstraps."""

Difficulty = tuple[bool, int, int]
"""Whether a lookup is on blocks, the bits of its rounding, and how finely its results are read."""


def classes(network: Network, plan: Plan) -> Partition:
    """All that one output adds up is in one class, so that it lies under one key with no key switch. An input is in
    the hardest class that reads it."""
    groups = grouped(network, plan)
    units = Scales(network, groups, plan).wires
    makers = _makers(network, groups)
    difficulties: list[Difficulty] = [
        (
            group.method != "rotation",
            (max(group.moduli) - 1).bit_length() * (group.method != "wop"),
            max(units[wire].modulus for wire in group.lookups).bit_length() // FINENESS_STEP,
        )
        for group in groups
    ]
    families = _families(network, makers, len(groups) + len(network.layouts))
    hardest: dict[int, Difficulty] = {}
    for family, difficulty in zip(families, difficulties, strict=False):
        hardest[family] = max(hardest.get(family, difficulty), difficulty)
    counts = Counter[Difficulty]()
    for family, group in zip(families, groups, strict=False):
        counts[hardest[family]] += len(group.lookups) * group.times
    numbers = _numbered(counts)
    found = {family: numbers[difficulty] for family, difficulty in hardest.items()}
    for family, group in zip(families, groups, strict=False):
        for read in {families[maker] for form in group.arguments for maker in _makers_of(form, makers)}:
            if read not in hardest:
                found[read] = min(found.get(read, MOST_CLASSES), found[family])
    parts = [found.get(family, 0) for family in families]
    return Partition(parts[: len(groups)], dict(zip(network.layouts, parts[len(groups) :], strict=True)))


def _makers(network: Network, groups: list[Group]) -> list[frozenset[int]]:
    """For each wire, the groups, and numbered after them the inputs, whose ciphertexts it is made of."""
    makers = [frozenset[int]()] * len(network.wires)
    inputs = {name: frozenset([number]) for number, name in enumerate(network.layouts, len(groups))}
    for number, group in enumerate(groups):
        for index in group.lookups:
            makers[index] = frozenset([number])
    for index, wire in enumerate(network.wires):
        if isinstance(wire, InputDigit):
            makers[index] = inputs[wire.name]
        elif isinstance(wire, Scaled):
            makers[index] = frozenset(_makers_of(wire.operand, makers))
        elif isinstance(wire, Linked):
            forms = network.links[wire.link].forms(wire.place)
            makers[index] = frozenset(maker for form in forms for maker in _makers_of(form, makers))
    return makers


def _makers_of(form: LinearCombination, makers: list[frozenset[int]]) -> Iterator[int]:
    return (maker for wire, _ in form.terms for maker in makers[wire])


def _families(network: Network, makers: list[frozenset[int]], count: int) -> list[int]:
    """For each maker, a number that it shares with those that an output links it to."""
    links = [
        (node, maker)
        for node, output in enumerate(network.outputs.values(), count)
        for digits in output.digits
        for digit in digits
        for maker in _makers_of(digit, makers)
    ]
    return list(components(count + len(network.outputs), links)[:count].tolist())


def _numbered(counts: Counter[Difficulty]) -> dict[Difficulty, int]:
    """While there are too many classes, the one that loses least by it joins its harder neighbour."""
    runs = [[difficulty] for difficulty in sorted(counts, reverse=True)]

    def loss(place: int) -> float:
        (blocks, bits, fineness), harder = runs[place][0], runs[place - 1][0]
        distance = 4 * (harder[0] - blocks) + abs(harder[1] - bits) + abs(harder[2] - fineness) / 2
        return distance * sum(counts[difficulty] for difficulty in runs[place])

    while len(runs) > MOST_CLASSES:
        place = min(range(1, len(runs)), key=loss)
        runs[place - 1] += runs.pop(place)
    return {difficulty: number for number, run in enumerate(runs) for difficulty in run}
