"""Drops the wires that reach no output, such as the digits of an array that no later region reads."""

from dataclasses import replace

from lathe.compiler.linear import ZERO, LinearCombination
from lathe.compiler.network import Link, Linked, Lookup, Network, Scaled, forms_of
from lathe.compiler.network.rewiring import Rewiring


def pruned(network: Network) -> Network:
    kept, places = set[int](), set[tuple[int, int]]()
    digits = (digit for output in network.outputs.values() for element in output.digits for digit in element)
    pending = [wire for digit in digits for wire, _ in digit.terms]
    while pending:
        if (index := pending.pop()) in kept:
            continue
        kept.add(index)
        wire = network.wires[index]
        forms = list(forms_of(wire))
        if isinstance(wire, Linked) and (wire.link, wire.place) not in places:
            places.add((wire.link, wire.place))
            forms = network.links[wire.link].forms(wire.place)
        public = wire.factor if isinstance(wire, Scaled) else wire.selector if isinstance(wire, Lookup) else None
        pending += [*(term for form in forms for term, _ in form.terms), *([] if public is None else [public])]

    def thinned(number: int, link: Link) -> Link:
        def read(element: tuple[LinearCombination, ...]) -> tuple[LinearCombination, ...]:
            return tuple(form if (number, place) in places else ZERO for place, form in enumerate(element))

        return replace(link, operands=tuple(map(read, link.operands)), following=read(link.following))

    links = tuple(thinned(number, link) for number, link in enumerate(network.links))
    return Rewiring(replace(network, links=links)).network(kept)
