"""Decides which values of a graph are held in bits, and which whole.

Sums and products are cheap on whole integers. Any other operation needs either bits or a polynomial, whose degree is
the span of its operands. An input can be sent in bits, and bits are joined for nearly nothing. But a value that is
computed in bits needs an adder for every sum before it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, get_args

from lathe.compiler.analysis.ranges import Ranges
from lathe.compiler.bgv.bits import has_circuit
from lathe.compiler.bgv.fusion import Tabulation, tabulations
from lathe.compiler.bgv.integers import is_flag, span
from lathe.compiler.bgv.tables import LONGEST_POLYNOMIAL
from lathe.compiler.bgv.whole import is_polynomial, table_length
from lathe.compiler.graph import Graph
from lathe.compiler.graph.model import in_order
from lathe.compiler.graph.shapes import MOVES
from lathe.optimizer.bgv.primes import PRIME_BITS, UNSAFE, is_prime

SMALLEST_RING = 2**10

Policy = Literal["free-bits", "polynomials", "bits", "all-bits"]
"""What to do where both bits and a polynomial would serve. `free-bits` takes bits if they need no adder. `all-bits`
holds every value in bits, inputs and outputs included."""
POLICIES: tuple[Policy, ...] = get_args(Policy)
"""All the policies, the likeliest to win first."""

COPIES = MOVES | {"assume"}
"""The operations that only pass elements on."""
_WITHOUT_ADDER = COPIES | {
    *("and", "or", "xor", "invert", "lshift", "rshift", "floordiv", "mod", "index", "choose"),
    *("where", "min", "max", "smallest", "largest", "cummin", "cummax"),
}


@dataclass(frozen=True)
class Forms:
    reads: dict[str, list[str]]
    """The secret values that each node reads, for the nodes that are lowered, in their order."""
    tables: dict[str, Tabulation]
    modulus: int | None
    """The plaintext prime, if the graph takes remainders by one. They then cost nothing."""
    in_bits: frozenset[str] = frozenset()
    """The inputs that are sent in bits, and the nodes that are computed in bits."""
    all_bits: bool = False


def secret_nodes(graph: Graph) -> list[str]:
    """Lists the secret nodes that an output needs, each after those it reads."""
    secret = {name for name, declared in graph.inputs.items() if declared.secret}
    for name in (needed := in_order(graph.nodes, graph.outputs.values())):
        if not secret.isdisjoint(graph.nodes[name].names):
            secret.add(name)
    return [name for name in needed if name in secret]


def proposed_forms(graph: Graph, ranges: Ranges, policies: tuple[Policy, ...] = POLICIES) -> Iterator[Forms]:
    """Yields the forms that the policies give, each once.

    After other policies, `all-bits` helps only if they have some values in bits, and a wide output whole. That output
    makes the plaintext primes large for the whole program.
    """
    names, seen = secret_nodes(graph), set[frozenset[str]]()
    tables, needed, reads = tabulations(graph, ranges, names), set(graph.outputs.values()), {}
    for name in reversed(names):
        if name in needed:
            reads[name] = (
                [tables[name].root] if name in tables else [*filter(ranges.is_secret, graph.nodes[name].names)]
            )
            needed.update(reads[name])
    reads = dict(reversed(reads.items()))
    whole = Forms(reads, tables, _modulus(graph, ranges, [name for name in reads if name not in tables]))
    for policy in policies:
        if policy == "all-bits":
            wide = {name for name in graph.outputs.values() if not is_flag(ranges.hull(name))}
            if not seen or (any(seen) and not whole.modulus and not any(map(wide.issubset, seen))):
                inputs = [name for name, declared in graph.inputs.items() if declared.secret]
                nodes = [name for name in reads if name in tables or has_circuit(graph.nodes[name], ranges)]
                yield Forms(reads, tables, None, frozenset([*inputs, *nodes]), all_bits=True)
        elif (in_bits := _in_bits(graph, ranges, whole, policy)) not in seen:
            seen.add(in_bits)
            yield Forms(reads, tables, whole.modulus, in_bits)


def _modulus(graph: Graph, ranges: Ranges, names: list[str]) -> int | None:
    """Finds a divisor that can be the plaintext prime, since it gives a ring its slots."""
    for node in (graph.nodes[name] for name in names):
        if node.op == "mod" and not is_polynomial(node, ranges):
            divisor, most = ranges.hull(node.args[1])
            has_slots = divisor == most < 2**PRIME_BITS and divisor % (2 * SMALLEST_RING) == 1
            if has_slots and divisor not in UNSAFE and is_prime(divisor):
                return divisor
    return None


def _in_bits(graph: Graph, ranges: Ranges, whole: Forms, policy: Policy) -> frozenset[str]:
    """Returns the inputs and nodes that a policy holds in bits.

    It works back from the outputs. An operation on bits asks for its operands in bits, and that stops at values of 0 or
    1, which are the same in both forms, or at narrow ones, which polynomials can split.
    """
    flags = {name for name in (*graph.inputs, *whole.reads) if is_flag(ranges.hull(name))}
    free = {*graph.inputs, *flags}
    for name, reads in whole.reads.items():
        if (name in whole.tables or graph.nodes[name].op in _WITHOUT_ADDER) and free.issuperset(reads):
            free.add(name)

    def prefers_bits(names: list[str], length: int) -> bool:
        return length > LONGEST_POLYNOMIAL or policy == "bits" or (policy == "free-bits" and free.issuperset(names))

    wanted, in_bits = set[str](), set[str]()
    for name, reads in reversed(whole.reads.items()):
        node, is_wanted = graph.nodes[name], name in wanted and name not in flags
        if name in whole.tables:
            in_bits.update([name] * is_wanted)
            wanted.update(reads * prefers_bits(reads, span(ranges.hull(reads[0]))))
        elif has_circuit(node, ranges) and (
            (is_wanted and prefers_bits([name], span(ranges.hull(name))))
            or (not is_polynomial(node, ranges) and prefers_bits(reads, table_length(node, ranges)))
        ):
            in_bits.add(name)
            wanted.update(reads)
    in_bits.update(name for name in wanted - flags if name in graph.inputs)
    for name, reads in whole.reads.items():
        if graph.nodes[name].op in COPIES and (in_bits - flags).issuperset(reads):
            in_bits.add(name)
    return frozenset(in_bits)
