"""A computation with its like steps merged: those that have the same noise and cost under any parameters."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from typing import Literal, NamedTuple, TypeVar

from lathe.errors import InputError
from lathe.optimizer.bgv.primes import PRIME_BITS
from lathe.optimizer.bgv.refresh import Layer, Refresh, Stage
from lathe.optimizer.bgv.steps import Computation, Kind, State, Step, state_after

Terms = tuple[tuple[tuple[int, int], int], ...]
"""Pairs of a node and a weight's size, each with how often it occurs."""


Item = TypeVar("Item", tuple[int, int], Terms)


Inner = Literal["stage", "round", "lift", "layer", "reuse"]
"""The parts of a refresh, and the input of a reusable program."""


class Form(NamedTuple):
    kind: Kind | Inner
    sources: tuple[int, ...] = ()
    """Nodes. Those of a sum are in `groups`. A switch within the polynomial of a refresh stands for all the powers so
    far, and its second source is the earlier ones."""
    groups: tuple[tuple[Terms, int], ...] = ()
    """A sum's terms, in groups that come from different inputs, each with how often it occurs."""
    scalar: bool = False
    """Whether its plaintext is a constant."""
    mirrored: bool = False
    """Whether a product's sources share an input, with its rows swapped in one of them."""
    part: Stage | Layer | None = None


class Node(NamedTuple):
    form: Form
    state: State
    first_step: int


class Ancestry(NamedTuple):
    """Two bit masks of the inputs that a value depends on: those with their rows of slots in place, and swapped."""

    upright: int
    swapped: int


@dataclass(frozen=True)
class Outline:
    computation: Computation
    nodes: list[Node]
    """The merged steps, each after its sources."""
    node_of: list[int]
    """The node of each step."""
    counts: Counter[int]
    """How many steps each node stands for."""
    outputs: Counter[int]
    levels: list[list[int]]
    """The nodes at each level."""
    switching_keys: int
    inner: dict[int, list[int]]
    """For the step of each refresh, the nodes that come before its own."""

    @cached_property
    def refreshed_level(self) -> int:
        """The earliest level at which a refresh starts, or the last if there is none."""
        return min((self.nodes[first].state.level for first, *_ in self.inner.values()), default=len(self.levels) - 1)

    @cached_property
    def ends(self) -> set[int]:
        """The nodes whose noise must fit their modulus: the outputs, and what a refresh rounds."""
        return {*self.outputs, *(number for number, node in enumerate(self.nodes) if node.form.kind == "round")}

    @property
    def states(self) -> list[State]:
        """The state of what each step makes."""
        return [self.nodes[node].state for node in self.node_of]

    def sources(self, node: int) -> list[int]:
        form = self.nodes[node].form
        return [*form.sources, *(source for terms, _ in form.groups for (source, size), _ in terms if size)]

    @cached_property
    def alive(self) -> set[int]:
        """The nodes whose noise reaches an output, or the rounding of a refresh."""
        alive = set(self.ends)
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
    steps, row = computation.steps, computation.slots // 2
    nodes, node_of, ancestries = list[Node](), list[int](), list[Ancestry]()
    known, inputs, inner = dict[tuple[Form, int], int](), dict[int, int](), dict[int, list[int]]()
    plan, reusable = computation.refresh, computation.reusable

    def node(form: Form, state: State) -> int:
        """Finds or makes a node that is no step of its own."""
        if (number := known.setdefault((form, state.level), len(nodes))) == len(nodes):
            nodes.append(Node(form, state, len(node_of)))
        return number

    def state_of(step: Step, sources: list[int]) -> State:
        try:
            return state_after(step, [nodes[source].state for source in sources], computation.variant, plan, reusable)
        except InputError as error:
            raise InputError(f"step {len(node_of)} ({step.kind}): {error}") from None

    way_up = list[int]()
    for position, step in enumerate(steps):
        parents, sources = [ancestries[source] for source in step.sources], [node_of[each] for each in step.sources]
        # One ciphertext may be given for all the inputs of a reusable program.
        upright, swapped = 0 if parents else 1 << inputs.setdefault(step.operand * (not reusable), len(inputs)), 0
        for parent in parents:
            upright, swapped = upright | parent.upright, swapped | parent.swapped
        if plan and (step.kind == "refresh" or (step.kind == "input" and reusable)):
            state, way_up = state_of(step, sources), way_up or _way_up(plan, node)
            if step.kind == "refresh":
                inner[position] = _way_down(plan, node, sources[0], nodes[sources[0]].state.level) + way_up[:-1]
            node_of.append(way_up[-1] if sources else node(Form("reuse", (way_up[-1],)), state))
            ancestries.append(Ancestry(upright | swapped, 0))
            continue
        swaps = step.kind == "rotate" and step.operand >= row
        ancestries.append(Ancestry(swapped, upright) if swaps else Ancestry(upright, swapped))
        form = _form(step, sources, parents, computation)
        node_of.append(known.setdefault((form, step.operand if step.kind == "switch" else 0), len(nodes)))
        if node_of[-1] == len(nodes):
            nodes.append(Node(form, state_of(step, sources), position))
    levels: list[list[int]] = [[] for _ in range(1 + max((node.state.level for node in nodes), default=0))]
    for number, each in enumerate(nodes):
        levels[each.state.level].append(number)
    keys = {step.operand for step in steps if step.kind in ("rotate", "relinearize")}
    # A refresh also relinearizes, and switches from the subring's key.
    keys |= computation.other_rotations | ({0, -1, *plan.distances_up} if plan and inner else set())
    outputs, counts = Counter(node_of[step] for step in computation.outputs), Counter(chain(node_of, *inner.values()))
    return Outline(computation, nodes, node_of, counts, outputs, levels, len(keys), inner)


def _way_down(plan: Refresh, node: Callable[[Form, State], int], source: int, level: int) -> list[int]:
    made = [source]
    for at, stage in enumerate(plan.stages_down, level):
        made.append(node(Form("stage", (made[-1],), part=stage), State(at, raised=True)))
        made.append(node(Form("switch", (made[-1],)), State(at + 1)))
    return [*made[1:], node(Form("round", (made[-1],)), State(level + len(plan.down)))]


def _way_up(plan: Refresh, node: Callable[[Form, State], int]) -> list[int]:
    """Makes the nodes of a refresh's second half, from level 0 to its result. Their noise does not depend on the
    source's, so all refreshes share them.
    """
    made = [node(Form("lift"), State())]
    parts: list[Stage | Layer] = [*plan.stages_up, *plan.layers]
    for level, part in enumerate(parts):
        source, is_layer = made[-1], isinstance(part, Layer)
        made.append(node(Form("layer" if is_layer else "stage", (source,), part=part), State(level, raised=True)))
        earlier = (source,) if is_layer and level + 1 < plan.top else ()
        made.append(node(Form("switch", (made[-1], *earlier)), State(level + 1)))
    return made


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
    """Returns a weight's magnitude rounded up to four significant bits, so that more sums are alike. It is capped at
    the size of the largest prime, since weights are reduced modulo t.
    """
    shift = max(abs(weight).bit_length() - 4, 0)
    return min(-(-abs(weight) >> shift) << shift, 2**PRIME_BITS)


def _related(terms: Iterable[tuple[int, int]], inputs: Sequence[int]) -> Iterator[list[tuple[int, int]]]:
    """Partitions a sum's terms into groups that depend on disjoint inputs, so that their noises are independent."""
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
