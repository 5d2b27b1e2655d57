"""The plans that are worth trying on a network. A plan says which pattern each lookup uses."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from math import prod

from lathe.compiler.autotune.lowerings import Lowering
from lathe.compiler.network import Lookup, Network
from lathe.compiler.tfhe.bits import SELECTORS
from lathe.compiler.tfhe.codegen import Plan
from lathe.compiler.tfhe.codegen.groups import grouped, layers_of
from lathe.compiler.tfhe.codegen.plan import PLANS
from lathe.compiler.tfhe.codegen.scales import Scales

ROTATIONS_PER_PASS = 32
"""Among this many rotations, one more pass over the key takes one or two percent of the time."""
MOST_UNIFORM = 6000
"""The most wires of a network for which one modulus for each depth is tried."""
LARGEST_TREE = 2**22
LARGEST_UNFORCED_TREE = 2**10
WIDEST_HALVED = 8
"""The most values of a lookup for which a full-domain bootstrap is tried. It needs half of the boxes, which saves no
time, but may make the keys smaller.
"""
_WIDEST_SHARED = (
    *(("multi-value", 32), ("many-lut", 16), ("multi-value", 512), ("many-lut", 64)),
    ("multi-value-extract", 32),
)


def plans_for(network: Network, lowering: Lowering, pattern: str | None, for_keys: bool) -> Iterator[Plan]:
    """Yields the plans to try on a network, the likeliest first. With `for_keys`, the cost is the size of the keys."""
    lookups = [wire for wire in network.wires if isinstance(wire, Lookup)]
    sizes = [(len(each.arguments), prod(argument.span for argument in each.arguments)) for each in lookups]
    widest_single = max((values for blocks, values in sizes if blocks == 1), default=0)
    widest_blocks = max((values for blocks, values in sizes if blocks > 1), default=0)
    if lowering.mapped:
        yield Plan(widest=0) if lowering.mapped == SELECTORS else Plan(sharing="multi-value")
    elif pattern is None:
        repeats = Counter(each.arguments[0] for each in lookups if len(each.arguments) == 1)
        shared = [argument.span for argument, count in repeats.items() if count > 1]
        if any(len(each.arguments) > 1 and max(form.span for form in each.arguments) in (3, 4) for each in lookups):
            yield Plan(paired=True)
        yield from _unforced_plans(
            lowering, widest_single, widest_blocks, min(shared, default=None), network.multiplies
        )
        if for_keys and 0 < widest_single <= WIDEST_HALVED and not widest_blocks:
            yield PLANS["fdfb-pubmux"]
    elif pattern == "slots":
        yield Plan(slots=lowering.shares)
    elif (plan := PLANS[pattern]).sharing:
        yield from (replace(plan, widest_shared=most) for most in (2**12, 2**6))
    elif pattern == "tensor" and widest_blocks:
        yield Plan()
    elif plan.blocks != "tree" or (widest_blocks <= LARGEST_TREE and (widest_blocks or lowering.rank == "fallback")):
        yield plan


def _unforced_plans(
    lowering: Lowering, widest_single: int, widest_blocks: int, shared: int | None, multiplies: bool
) -> Iterator[Plan]:
    """Yields the plans to try when no pattern is forced. `shared` is the span of the narrowest argument that several
    tables read.
    """
    plans, strategy = [Plan()], lowering.strategy
    if widest_single > strategy.widest:
        plans.append(Plan(widest=strategy.widest))
    if widest_single and lowering.rank == "unlikely" and strategy.capacity == 2:
        plans.append(PLANS["wop"])
    if strategy.index_radix > 2 and not multiplies and 0 < widest_blocks <= LARGEST_UNFORCED_TREE:
        plans.append(Plan(blocks="tree", packing="trace"))
        if widest_blocks > strategy.index_radix**2:  # Two blocks leave too few tables to pay for a GGSW ciphertext.
            plans.append(Plan(blocks="tree", packing="rgsw"))
    yield from plans
    if shared is not None:
        yield from (
            replace(PLANS[name], blocks="wop", widest_shared=most) for name, most in _WIDEST_SHARED if shared <= most
        )
    if widest_single and not widest_blocks and lowering.rank == "first" and not strategy.tensor:
        yield from (Plan("pbs-ks", blocks=None), Plan("ks-free", blocks=None))


def has_split_layers(network: Network, plan: Plan) -> bool:
    """Says whether one modulus for each depth would save enough passes over the key to matter."""
    if len(network.wires) > MOST_UNIFORM or plan.slots:
        return False
    Scales(network, groups := grouped(network, plan), plan)
    spare = sum(len({group.moduli for group in layer}) - 1 for layer in layers_of(groups))
    return spare * ROTATIONS_PER_PASS > sum(group.times for group in groups) * plan.cases
