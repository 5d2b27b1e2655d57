"""A computation with its like steps merged: those that have the same noise and cost under any parameters."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, TypeVar

from lathe.errors import InputError
from lathe.optimizer.bgv.primes import PRIME_BITS
from lathe.optimizer.bgv.steps import Computation, Kind, State, Step, state_after

Terms = tuple[tuple[tuple[int, int], int], ...]
"""Pairs of a node and a weight's size, each with how often it occurs."""


Item = TypeVar("Item", tuple[int, int], Terms)


class Form(NamedTuple):
    kind: Kind
    sources: tuple[int, ...] = ()
    """Nodes. Those of a sum are in `groups`."""
    groups: tuple[tuple[Terms, int], ...] = ()
    """A sum's terms, in groups that come from different inputs, each with how often it occurs."""
    scalar: bool = False
    """Whether its plaintext is a constant."""
    mirrored: bool = False
    """Whether a product's sources share an input, with its rows swapped in one of them."""


class Node(NamedTuple):
    form: Form
    state: State
    first_step: int


class Ancestry(NamedTuple):
    """The inputs that a value comes from, as bits: with their rows in place, and swapped."""

    upright: int
    swapped: int


@dataclass(frozen=True)
class Outline:
    computation: Computation
    nodes: list[Node]
    """Each comes after its sources."""
    node_of: list[int]
    """By step."""
    counts: Counter[int]
    """The steps of each node."""
    outputs: Counter[int]
    levels: list[list[int]]
    """The nodes of each."""
    switching_keys: int

    @property
    def states(self) -> list[State]:
        """The state of what each step makes."""
        return [self.nodes[node].state for node in self.node_of]

    def sources(self, node: int) -> list[int]:
        form = self.nodes[node].form
        return [*form.sources, *(source for terms, _ in form.groups for (source, size), _ in terms if size)]

    @cached_property
    def alive(self) -> set[int]:
        """The nodes whose noise reaches an output."""
        alive = set(self.outputs)
        for node in reversed(range(len(self.nodes))):
            if node in alive:
                alive.update(self.sources(node))
        return alive

    def constant_factor(self, node: int) -> bool:
        """Whether a raise or a switch multiplies by a constant first."""
        form, state, _ = self.nodes[node]
        if form.kind == "switch":
            return state.level > 1 and not self.nodes[form.sources[0]].state.raised
        return form.kind == "raise" and state.level > 0


def outline_of(computation: Computation) -> Outline:
    return _outline(computation._replace(steps=tuple(computation.steps), outputs=tuple(computation.outputs)))


@lru_cache(maxsize=16)
def _outline(computation: Computation) -> Outline:
    steps, row = computation.steps, computation.ring_size // 2
    nodes, node_of, ancestries = list[Node](), list[int](), list[Ancestry]()
    known, inputs = dict[tuple[Form, int], int](), dict[int, int]()
    for position, step in enumerate(steps):
        parents, sources = [ancestries[source] for source in step.sources], [node_of[each] for each in step.sources]
        upright, swapped = 0 if parents else 1 << inputs.setdefault(step.operand, len(inputs)), 0
        for parent in parents:
            upright, swapped = upright | parent.upright, swapped | parent.swapped
        swaps = step.kind == "rotate" and step.operand >= row
        ancestries.append(Ancestry(swapped, upright) if swaps else Ancestry(upright, swapped))
        form = _form(step, sources, parents, computation)
        node_of.append(known.setdefault((form, step.operand if step.kind == "switch" else 0), len(nodes)))
        if node_of[-1] == len(nodes):
            try:
                state = state_after(step, [nodes[source].state for source in sources], computation.variant)
            except InputError as error:
                raise InputError(f"step {position} ({step.kind}): {error}") from None
            nodes.append(Node(form, state, position))
    levels: list[list[int]] = [[] for _ in range(1 + max((node.state.level for node in nodes), default=0))]
    for number, node in enumerate(nodes):
        levels[node.state.level].append(number)
    keys = {step.operand for step in steps if step.kind in ("rotate", "relinearize")}
    outputs = Counter(node_of[step] for step in computation.outputs)
    return Outline(computation, nodes, node_of, Counter(node_of), outputs, levels, len(keys))


def _form(step: Step, sources: Sequence[int], parents: Sequence[Ancestry], computation: Computation) -> Form:
    if step.kind == "combine":
        terms = zip(sources, map(_size, step.weights), strict=True)
        groups = _related(terms, [parent.upright | parent.swapped for parent in parents])
        return Form("combine", groups=_tallied([_tallied(group) for group in groups]))
    if step.kind == "multiply":
        left, right = parents
        mirrored = bool(left.upright & right.swapped or left.swapped & right.upright)
        return Form("multiply", tuple(sorted(sources)), mirrored=mirrored)
    scalar = step.kind in ("add_plain", "multiply_plain") and step.operand in computation.scalar_plaintexts
    return Form(step.kind, tuple(sources), scalar=scalar)


def _size(weight: int) -> int:
    """Rounded up to four significant bits, so that more sums are alike. No residue is as large as a prime can be."""
    shift = max(abs(weight).bit_length() - 4, 0)
    return min(-(-abs(weight) >> shift) << shift, 2**PRIME_BITS)


def _related(terms: Iterable[tuple[int, int]], inputs: Sequence[int]) -> Iterator[list[tuple[int, int]]]:
    """Groups that share no input."""
    groups, seen = dict[int, list[tuple[int, int]]](), 0
    for term, own in zip(terms, inputs, strict=True):
        members, joined = [term], own
        for other in [other for other in groups if other & own] if own & seen else ():
            members, joined = _joined(members, groups.pop(other)), joined | other
        groups[joined], seen = members, seen | own
    return iter(groups.values())


def _joined(one: list[tuple[int, int]], other: list[tuple[int, int]]) -> list[tuple[int, int]]:
    shorter, longer = sorted((one, other), key=len)
    longer.extend(shorter)
    return longer


def _tallied(items: Sequence[Item]) -> tuple[tuple[Item, int], ...]:
    return ((items[0], 1),) if len(items) == 1 else tuple(sorted(Counter(items).items()))
