"""Drops the wires that reach no output, such as the digits of an array that no later region reads."""

from dataclasses import replace

from lathe.compiler.linear import ZERO, LinearCombination
from lathe.compiler.network import Link, Linked, Network
from lathe.compiler.network.liveness import live_wires, output_digits
from lathe.compiler.network.rewiring import Rewiring


def pruned(network: Network) -> Network:
    kept = live_wires(network.wires, output_digits(network.outputs), network.links)
    places = {(wire.link, wire.place) for index in kept if isinstance(wire := network.wires[index], Linked)}

    def thinned(number: int, link: Link) -> Link:
        def read(element: tuple[LinearCombination, ...]) -> tuple[LinearCombination, ...]:
            return tuple(form if (number, place) in places else ZERO for place, form in enumerate(element))

        return replace(link, operands=tuple(map(read, link.operands)), following=read(link.following))

    links = tuple(thinned(number, link) for number, link in enumerate(network.links))
    return Rewiring(replace(network, links=links)).network(kept)
