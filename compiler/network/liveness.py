"""Finds the wires that some values depend on."""

from collections.abc import Iterable, Mapping, Sequence

from lathe.compiler.linear import LinearCombination
from lathe.compiler.network import Choice, Link, Linked, Lookup, Output, Scaled, Wire, forms_of


def output_digits(outputs: Mapping[str, Output]) -> list[LinearCombination]:
    return [digit for output in outputs.values() for element in output.digits for digit in element]


def live_wires(wires: Sequence[Wire], values: Iterable[LinearCombination], links: Sequence[Link] = ()) -> set[int]:
    """Returns the numbers of the wires that the values read, directly or through other wires and links."""
    live, followed = set[int](), set[tuple[int, int]]()
    pending = [number for value in values for number, _ in value.terms]
    while pending:
        if (number := pending.pop()) in live:
            continue
        live.add(number)
        forms: Iterable[LinearCombination] = forms_of(wire := wires[number])
        if isinstance(wire, Linked) and (wire.link, wire.place) not in followed:
            followed.add((wire.link, wire.place))
            forms = links[wire.link].forms(wire.place)
        elif isinstance(wire, Scaled):
            pending.append(wire.factor)
        elif isinstance(wire, Lookup) and wire.selector is not None:
            pending.append(wire.selector)
        elif isinstance(wire, Choice):
            pending.append(wire.selectors)
        pending += [term for form in forms for term, _ in form.terms]
    return live
