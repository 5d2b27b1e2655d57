"""From a circuit to a program: has its mappings priced, and checks the cheapest."""

from collections.abc import Iterator
from contextlib import suppress
from math import inf

from lathe.compiler.assembly import Plan
from lathe.compiler.circuits import Circuit
from lathe.compiler.circuits.bit_ports import with_ports_of
from lathe.compiler.circuits.plain_graphs import graph_on_bits
from lathe.compiler.collector import rare_collections
from lathe.compiler.fhe.graph import FheGraph
from lathe.compiler.fhe.interpreter import Progress
from lathe.compiler.graph import Graph
from lathe.compiler.mapping.checking import checked
from lathe.compiler.mapping.networks import network_of
from lathe.compiler.mapping.proposals import LOUDEST, Proposal, Proposer
from lathe.compiler.mapping.sources import with_sources
from lathe.compiler.network import Strategy
from lathe.compiler.options import Options
from lathe.compiler.program import CompiledProgram
from lathe.compiler.selection import compile_graph, compile_reusable
from lathe.compiler.selection.candidates import Candidates, Recipe
from lathe.compiler.selection.choice import cheapest_program, check_request
from lathe.compiler.selection.lowerings import Lowering
from lathe.optimizer.assessment import assess_jointly
from lathe.optimizer.errors import InputError, LatheError
from lathe.optimizer.goal import Goal
from lathe.optimizer.parameters import Parameters

DOUBT, DOUBT_IF_LARGE = 1.35, 1.05
"""Once there is a solution, a proposal is built only if its estimate is within this factor of that one's."""
WORDS_FROM, WORDS_UP_TO = 24, 20_000
"""Word-level arithmetic is tried on a mapping of at least so many lookups, for a circuit of at most so many gates."""


class Mappings(Candidates):
    """The graphs that are worth pricing for a circuit, the likeliest to win first."""

    def __init__(self, circuit: Circuit, goal: Goal, pattern: str | None, options: Options, given: bool) -> None:
        ports = Graph(name=circuit.name, inputs=circuit.declared, outputs={}, returns=circuit.returns)
        super().__init__(ports, pattern, options, given)
        self._circuit, self._proposer = circuit, Proposer(circuit, goal)

    def _lowered(self) -> Iterator[FheGraph]:
        bound = inf
        for proposal in self._proposals():
            if proposal.estimate > bound:
                break
            network = with_sources(self._circuit, network_of(self._circuit, proposal.mapping))
            for plan in (
                self._plans(network, Lowering(Strategy(), rank="fallback")) if self.pattern else [_plan(proposal)]
            ):
                yield from self._built(Recipe(network, plan))
            if self.solved and not self._given:
                bound = min(bound, proposal.estimate * (DOUBT_IF_LARGE if self._proposer.large else DOUBT))

    def _refreshed(self, recipe: Recipe) -> Iterator[FheGraph]:
        """The quieter versions of a mapping are among the proposals."""
        yield from ()

    def rivals(self) -> list[Recipe]:
        return []

    def _proposals(self) -> list[Proposal]:
        size, found = self.options.lut_size, list[Proposal]()
        if self.pattern == "wop" or (self.pattern is None and size is None):
            found.append(self._proposer.by_selectors())
        sizes = [boxes for boxes in LOUDEST if self.pattern != "wop" and (size is None or boxes <= 2**size)]
        for done, boxes in enumerate(sizes):
            self.done, self.total = done, len(sizes)
            found += self._proposer.by_rotations(boxes, self.pattern in (None, "multi-value", "many-lut"))
        return sorted(found, key=lambda proposal: proposal.estimate)


def _plan(proposal: Proposal) -> Plan:
    return Plan(widest=0) if proposal.selects else Plan(sharing="multi-value", blocks=None)


@rare_collections()
def compile_circuit(
    circuit: Circuit,
    goal: Goal,
    pattern: str | None = None,
    parameters: Parameters | None = None,
    progress: Progress | None = None,
    options: Options = Options(),  # noqa: B008  (it is frozen)
) -> CompiledProgram:
    """As `compile_graph`. What only the integer lowering offers, such as reusable results, is left to it."""
    check_request(goal, pattern)

    def lowered() -> CompiledProgram:
        graph, request = graph_on_bits(circuit), (goal, pattern, parameters, progress, options)
        program = compile_reusable([graph], *request)[0] if options.reusable else compile_graph(graph, *request)
        return with_ports_of(circuit, program)

    if forced := [name for name in ("reusable", "representation", "digit_bits") if getattr(options, name)]:
        if options.lut_size:
            raise InputError(f"lut_size cannot be combined with {forced[0]}")
        return checked(circuit, lowered())
    mappings = Mappings(circuit, goal, pattern, options, parameters is not None)
    program = cheapest_program(mappings, goal, parameters, progress)
    assert mappings.best is not None
    network = mappings.best.network
    worth_it = len(network.wires) - circuit.logic.inputs >= WORDS_FROM and len(circuit.logic) <= WORDS_UP_TO
    if circuit.words and worth_it and not options.lut_size:
        with suppress(LatheError):
            if _cost(rival := lowered(), goal) < _cost(program, goal):
                return checked(circuit, rival)
    return checked(circuit, program, network)


def _cost(program: CompiledProgram, goal: Goal) -> float:
    return assess_jointly(program.parameter_sets, program.joint_demand, goal).cost
