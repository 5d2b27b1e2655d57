"""Chooses a way to lower each region, from what each way cost there when the whole program took it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import product
from typing import Generic, TypeVar

from lathe.compiler.autotune.weights import rotation_weight, selection_weight
from lathe.compiler.network import Lookup, Wire
from lathe.compiler.regions import Method, Region, Regions
from lathe.compiler.regions.model import Gathered
from lathe.compiler.regions.splicing import CLEARED_BITS

WAYS_KEPT = 4
"""Only this many of a region's lightest lowerings are weighed against the conversions that they need."""
STEPS = 2**30
"""The solver counts in integers, and this many stand for the weight of the whole program."""

M = TypeVar("M", bound=Method)


def _weight(wires: Sequence[Wire]) -> float:
    """Estimates the time of some wires' lookups. Each argument takes the lighter of one shared rotation and a selection
    by its bits.
    """
    lookups = [wire for wire in wires if isinstance(wire, Lookup)]
    selecting = {each for lookup in lookups if len(lookup.arguments) > 1 for each in lookup.arguments}
    rotated = Counter(lookup.arguments[0] for lookup in lookups if len(lookup.arguments) == 1)
    total = sum(selection_weight(each.span) for each in selecting)
    for each, tables in rotated.items():
        total += min(
            min(tables, 1.5) * rotation_weight(min(each.span, 2**16) >> each.cyclic), selection_weight(each.span)
        )
    return total


class Estimates(Generic[M]):
    def __init__(self, regions: Regions) -> None:
        self.regions, self._weights = regions, defaultdict[Region, dict[M, float]](dict)

    def note(self, region: Region, method: M, wires: Sequence[Wire]) -> None:
        self._weights[region].setdefault(method, region.lanes * _weight(wires))

    def lightest(self) -> dict[Region, M] | None:
        """Chooses a lowering for each region so that the total weight, with the conversions between regions, is least.
        Returns None if one lowering is lightest everywhere.
        """
        ways = {region: sorted(own, key=own.__getitem__)[:WAYS_KEPT] for region, own in self._weights.items()}
        best = {region: own[0] for region, own in ways.items()}
        total = sum(self._weights[region][way] for region, way in best.items())
        if (
            len(ways) < len(self.regions.dag)
            or len({way for region, way in best.items() if self._weights[region][way]}) < 2
        ):
            return None
        from ortools.sat.python import cp_model  # It takes half a second.

        model, costs = cp_model.CpModel(), list[tuple[cp_model.IntVar, float]]()
        taken = {(region, way): model.new_bool_var("") for region, own in ways.items() for way in own}
        for region, own in ways.items():
            model.add_exactly_one(taken[region, way] for way in own)
            costs += [(taken[region, way], self._weights[region][way]) for way in own]
        for maker, reader in self.regions.dag.edges:
            for made, read in product(ways[maker], ways[reader]):
                if made != read and (weight := _conversion(maker, made, reader, read)):
                    both = model.new_bool_var("")
                    model.add_bool_or([~taken[maker, made], ~taken[reader, read], both])
                    costs.append((both, weight))
        model.minimize(sum(round(min(weight / total, 2**10) * STEPS) * each for each, weight in costs))
        solver = cp_model.CpSolver()
        solver.parameters.num_workers, solver.parameters.max_deterministic_time = 1, 1
        solver.parameters.catch_sigint_signal = False
        if solver.solve(model) in (cp_model.OPTIMAL, cp_model.FEASIBLE):
            best = {region: way for (region, way), each in taken.items() if solver.boolean_value(each)}
        return best


def _conversion(maker: Region, made: Method, reader: Region, read: Method) -> float:
    """Estimates the lookups that split the pieces which one region makes into digits that another can take."""
    bits = 0
    for name, operand in reader.operands.items():
        if isinstance(operand, Gathered) and any(source in maker.results.values() for source, _ in operand.parts):
            values = reader.body.inputs[name]
            bits += values.size * sum(
                each.bit_length() for each in made.layout(values).radices if each > read.widest_piece
            )
    return reader.lanes * bits / CLEARED_BITS * 2 * rotation_weight(2 ** (CLEARED_BITS - 1))
