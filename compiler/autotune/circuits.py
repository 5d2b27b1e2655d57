"""Compiles a circuit: has its mappings priced, and checks the cheapest."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from math import inf
from random import Random

import numpy as np

from lathe.compiler.autotune.candidates import Candidates
from lathe.compiler.autotune.choice import cheapest_program, check_request, compile_graph
from lathe.compiler.autotune.latency import slowdown
from lathe.compiler.autotune.lowerings import Lowering
from lathe.compiler.autotune.recipes import Recipe
from lathe.compiler.autotune.reuse import compile_reusable
from lathe.compiler.autotune.rivals import Entrant
from lathe.compiler.autotune.verification import is_quick_to_simulate, samples, simulates_to
from lathe.compiler.collector import rare_collections
from lathe.compiler.frontends.circuits import Circuit
from lathe.compiler.frontends.circuits.bit_ports import with_ports_of
from lathe.compiler.frontends.circuits.plain_graphs import graph_on_bits
from lathe.compiler.graph import Graph
from lathe.compiler.graph.arrays import Values
from lathe.compiler.network import Network, Strategy
from lathe.compiler.options import Options
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.report import report
from lathe.compiler.tfhe.codegen import Plan
from lathe.compiler.tfhe.mapping.checking import agrees
from lathe.compiler.tfhe.mapping.networks import network_of
from lathe.compiler.tfhe.mapping.proposals import LOUDEST, Family, Proposer
from lathe.compiler.tfhe.mapping.sources import with_sources
from lathe.errors import InputError, LatheError, NoSolutionError
from lathe.optimizer.assessment import assess_jointly
from lathe.optimizer.goal import Goal
from lathe.optimizer.parameters import Parameters
from lathe.progress import Progress

WORDS_FROM, WORDS_UP_TO = 12, 10_000
"""Word-level arithmetic is tried too if the best mapping has at least WORDS_FROM blind rotations, and the circuit has
at most WORDS_UP_TO word-level nodes.
"""
_SHARING = (None, "multi-value", "multi-value-extract", "many-lut")


class Mappings(Candidates):
    """Offers the autotuner the graphs of one family of mappings. Each is built only while it might win."""

    def __init__(
        self, circuit: Circuit, family: Family, pattern: str | None, options: Options, goal: Goal, given: bool
    ) -> None:
        ports = Graph(name=circuit.name, inputs=circuit.declared, outputs={}, returns=circuit.returns)
        super().__init__(ports, pattern, options, goal, given)
        self._circuit, self._family = circuit, family

    def rivals(self) -> list[Entrant]:
        return []

    def _lowered(self) -> Iterator[FheGraph]:
        for proposal in self._family.proposals:
            if self.solved and proposal.estimate > self._family.doubt * self._family.estimate:
                break
            network = with_sources(self._circuit, network_of(self._circuit, proposal.mapping))
            usual = Plan(widest=0) if self._family.selects else Plan(sharing="multi-value", blocks=None)
            for plan in self._plans(network, Lowering(Strategy(), rank="fallback")) if self.pattern else [usual]:
                yield from self._built(Recipe(network, plan))

    def _refreshed(self, recipe: Recipe) -> Iterator[FheGraph]:
        """Offers no refreshes, since the quieter versions of a mapping are in its family already."""
        yield from ()


@rare_collections()
def compile_circuit(
    circuit: Circuit,
    goal: Goal,
    pattern: str | None = None,
    parameters: Parameters | None = None,
    progress: Progress | None = None,
    options: Options = Options(),  # noqa: B008  (it is frozen)
) -> CompiledProgram:
    """Compiles a circuit to the cheapest TFHE program that meets the goal.

    Options that mapping does not offer, such as reusable results, send it through the integer lowering instead.
    """
    check_request(goal, pattern)

    def lowered() -> CompiledProgram:
        graph, request = graph_on_bits(circuit), (goal, pattern, parameters, progress, options)
        program = compile_reusable([graph], *request)[0] if options.reusable else compile_graph(graph, *request)
        return with_ports_of(circuit, program)

    if pattern == "wop" and options.lut_size:
        raise InputError("lut_size cannot be combined with the pattern wop, whose tables have no plaintext size")
    if forced := [name for name in ("reusable", "representation", "digit_bits") if getattr(options, name)]:
        if options.lut_size:
            raise InputError(f"lut_size cannot be combined with {forced[0]}")
        return checked(circuit, lowered())
    best, bound, errors = None, inf, []
    for family in sorted(_families(circuit, goal, pattern, options.lut_size, progress), key=lambda each: each.estimate):
        if family.estimate > bound:
            break
        mappings = Mappings(circuit, family, pattern, options, goal, parameters is not None)
        try:
            program = cheapest_program(mappings, goal, parameters, None)
        except NoSolutionError as error:
            errors.append(error)
            continue
        assert mappings.best is not None
        bound, cost = min(bound, family.estimate * family.rivalry), _cost(program, goal, options.threads)
        if best is None or cost < best[0]:
            best = cost, program, mappings.best.network
    if best is None:
        raise errors[0]
    cost, program, network = best
    has_words = (
        circuit.words and len(circuit.words.nodes) <= WORDS_UP_TO and not options.lut_size and options.batch == 1
    )
    if has_words and report(program).blind_rotations >= WORDS_FROM:
        with suppress(LatheError):
            if _cost(rival := lowered(), goal, options.threads) < cost:
                return checked(circuit, rival)
    return checked(circuit, program, network)


def _families(
    circuit: Circuit, goal: Goal, pattern: str | None, lut_size: int | None, progress: Progress | None
) -> Iterator[Family]:
    """Yields the families to try: one for each plaintext size or the forced one, and one by circuit bootstraps."""
    proposer = Proposer(circuit.structures.values(), goal)
    sizes = [] if pattern == "wop" else [min(2**lut_size, max(LOUDEST))] if lut_size else list(LOUDEST)
    if pattern == "wop" or (pattern is None and lut_size is None):
        yield proposer.by_selectors()
    for done, boxes in enumerate(sizes):
        if progress:
            progress(done, len(sizes))
        yield proposer.by_rotations(boxes, pattern in _SHARING)


def _cost(program: CompiledProgram, goal: Goal, threads: int) -> float:
    cost = assess_jointly(program.parameter_sets, program.joint_demand, goal).cost
    return cost * slowdown(program.graph, threads) if goal.cost_model == "time" else cost


def checked(circuit: Circuit, program: CompiledProgram, network: Network | None = None) -> CompiledProgram:
    """Returns the program if it agrees with the circuit.

    The network is tested on many cases, and the program on a few.
    """
    if (network and not agrees(circuit, network)) or not all(_runs(circuit, program)):
        raise LatheError(f"Lathe mapped {circuit.name} wrongly, and has dropped the result; please report this")
    return program


def _runs(circuit: Circuit, program: CompiledProgram) -> Iterator[bool]:
    chance = Random(0)
    for _ in range(samples(program) if is_quick_to_simulate(program.graph) else 0):
        values = {name: bus.join(chance.choices((0, 1), k=bus.bits)) for name, bus in circuit.inputs.items()}
        yield simulates_to(
            program.simulate,
            *(_in_every_case(each, program.graph.cases) for each in (values, circuit.evaluate(values))),
        )


def _in_every_case(values: Mapping[str, Values], cases: int) -> dict[str, Values]:
    return {name: np.stack([each] * cases) if cases > 1 else each for name, each in values.items()}
