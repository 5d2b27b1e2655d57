"""Compiles functions whose results can be their inputs, or each other's, under one key set."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import inf

import numpy as np

from lathe.compiler.autotune.candidates import EFFORT
from lathe.compiler.autotune.choice import check_request
from lathe.compiler.autotune.finishing import finished
from lathe.compiler.autotune.lowerings import last_resorts, representations
from lathe.compiler.autotune.pricing import Pricing
from lathe.compiler.collector import rare_collections
from lathe.compiler.graph import Graph
from lathe.compiler.graph.assumptions import assumed_part
from lathe.compiler.graph.inlining import with_scans_unrolled
from lathe.compiler.network import Lookup, Network
from lathe.compiler.network.printing import show
from lathe.compiler.options import Options
from lathe.compiler.pins import Pins
from lathe.compiler.program import operations as ops
from lathe.compiler.program.compiled import CompiledProgram, Search
from lathe.compiler.program.demands import CircuitBootstrap, Demands, extended
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.key_specification import specification
from lathe.compiler.program.noise import variances
from lathe.compiler.program.ports import ProgramPorts
from lathe.compiler.program.reuse import Reuse
from lathe.compiler.storage import changed
from lathe.compiler.tfhe.codegen import Plan, UnfitError, generate_code
from lathe.compiler.tfhe.integers import Representation, lower_in
from lathe.compiler.tfhe.integers.rewriting import radix_layout
from lathe.errors import InputError, LatheError
from lathe.optimizer.demand import SOURCES, Demand, Work, noise
from lathe.optimizer.extensions import Extender, extenders
from lathe.optimizer.goal import Goal
from lathe.optimizer.parameters import Parameters
from lathe.progress import Progress

_SHARED = [("many-lut", 16), ("multi-value", 32), ("many-lut", 64)]
_PLANS: dict[str | None, list[Plan]] = {
    None: [Plan(), *(Plan(sharing=sharing, widest_shared=most) for sharing, most in _SHARED)],  # type: ignore[arg-type]
    "ks-pbs": [Plan(blocks=None)],
    "extended": [Plan(blocks=None)],
    "many-lut": [Plan(sharing="many-lut", blocks=None, widest_shared=2**8)],
    "multi-value": [Plan(sharing="multi-value", blocks=None, widest_shared=2**8)],
}


@rare_collections()
def compile_reusable(
    graphs: Sequence[Graph],
    goal: Goal,
    pattern: str | None,
    parameters: Parameters | None,
    progress: Progress | None,
    options: Options,
) -> list[CompiledProgram]:
    """They have one parameter set, the cheapest for one run of each, or that of the older program which is pinned."""
    check_request(goal, pattern)
    graphs = list(map(with_scans_unrolled, graphs))
    if pattern not in _PLANS:
        raise InputError(f"a reusable program cannot force {pattern}, only {', '.join(filter(None, _PLANS))}")
    if options.representation not in (None, "radix"):
        raise InputError(f"a reusable program is in radix digits, so it cannot force {options.representation}")
    for graph in graphs:
        if not any(each.secret for each in graph.inputs.values()):
            raise InputError(f"{graph.name} has no secret input, so it has nothing to reuse")
    best, pricing = None, Pricing(goal, parameters, options.threads)
    old = options.pins.old_ports if options.pins else None
    for each in [options, *(last_resorts(options) if parameters and not old else ())]:
        families = _Families(graphs, _PLANS[pattern], each, progress, roomy=not parameters)
        for family in families:
            extends, demands = _demands(family, goal, pattern, parameters)
            if found := pricing.improvement(demands, pricing.idleness(*family)):
                best, families.solved = (family, families.networks, extends[found.index], found), True
        if best:
            break
    if best is None:
        quoting = graphs[0].model_copy(update={"lines": {k: v for graph in graphs for k, v in graph.lines.items()}})
        raise pricing.error(quoting, families.refusal, options)
    family, networks, extend, solution = best
    family = _with_room(family, solution.parameters, goal, pattern, searched=not parameters)
    # The set is the cheapest for all of them together, which bounds none of several alone.
    bound = solution.cost if len(graphs) == 1 else 0
    search = None if parameters else Search(lower_bound=bound, cut_short=("candidates",) * families.cut_short)
    programs = []
    for graph, network, built in zip(graphs, networks, family, strict=True):
        listing = show(graph.name, network) if options.show == "network" else None
        program = finished(
            graph.name, (graph.inputs, graph.returns), extended(built, extend), solution.parameters, goal
        )
        program = program.model_copy(update={"assumptions": assumed_part(graph), "search": search, "listing": listing})
        programs.append(program)
    return programs


def _with_room(
    family: list[FheGraph], p: Parameters, goal: Goal, pattern: str | None, searched: bool
) -> list[FheGraph]:
    """Gives new keys a key for the stored form, if it fits. Graphs on given keys get headroom if those leave any."""
    reuse = family[0].reuse
    assert reuse
    if searched:
        storing = [changed(each, reuse=changed(reuse, stored=reuse.stored_form(p))) for each in family]
        return storing if specification(storing[0], p).expanded_bytes <= (goal.max_key_bytes or inf) else family
    if reuse.headroom:
        return family
    roomy = [changed(each, reuse=reuse.with_headroom()) for each in family]
    before, after = (Pricing(goal, p, 1).cheaper(_demands(each, goal, pattern, p)[1], 1) for each in (family, roomy))
    return roomy if before and after and after.index == before.index else family


class _Families:
    """Graphs for all the functions, whose ports agree in digits, encoding and noise. `roomy` ones have headroom."""

    def __init__(
        self, graphs: Sequence[Graph], plans: list[Plan], options: Options, progress: Progress | None, roomy: bool
    ) -> None:
        self._graphs, self._progress, self._roomy, self._pins = graphs, progress, roomy, options.pins or Pins()
        self._plans = [replace(plan, public_key=options.public_key) for plan in plans]
        self._old = self._pins.old_ports
        self._choices = [each for each in representations(options) if each.kind == "radix"]
        self.solved = self.cut_short = False
        self.networks: list[Network] = []
        """Those of the latest family."""
        self.refusal: LatheError | None = None
        if self._old:
            self._choices = _in_old_digits(options, self._old)
            self.refusal = (
                None if self._choices else InputError("the choices given do not hold values in the old digits")
            )

    def __iter__(self) -> Iterator[list[FheGraph]]:
        peers, spent = [each for graph in self._graphs for each in graph.inputs.items() if each[1].secret], 0
        peers += [(name, port.declared) for name, port in self._old.inputs.items()] if self._old else []
        for done, choices in enumerate(self._choices):
            if spent > (EFFORT if self.solved else 20 * EFFORT):
                self.cut_short = True
                return
            try:
                networks = self.networks = [lower_in(graph, choices, peers) for graph in self._graphs]
                for plan in self._plans if any(map(_shares, networks)) else self._plans[:1]:
                    spent += sum(len(network.wires) for network in networks)
                    yield self._agreed(networks, plan)
            except (InputError, UnfitError) as error:
                self.refusal = self.refusal or error
            if self._progress:
                self._progress(done + 1, len(self._choices))

    def _agreed(self, networks: Sequence[Network], plan: Plan) -> list[FheGraph]:
        pinned = _modulus(self._old) if self._old else None
        built = [generate_code(network, replace(plan, port_modulus=pinned or 1)) for network in networks]
        for graph, source in zip(built, self._graphs, strict=True):
            if not any(isinstance(op, ops.Rotation | ops.CircuitBootstrap) for op in graph.operations):
                raise InputError(f"no output of {source.name} depends on a secret, so it has nothing to reuse")
        plan = replace(plan, port_modulus=(modulus := max(_modulus(graph.ports) for graph in built)))
        if pinned and modulus != pinned:
            raise InputError(
                f"its lookups need digits in steps of 1/{modulus}, and stored ones are in steps of 1/{pinned}"
            )
        pairs = zip(networks, built, strict=True)
        built = [each if _modulus(each.ports) == modulus else generate_code(network, plan) for network, each in pairs]
        reuse = _reuse(built, plan.public_key)
        if self._old and (old := self._old.reuse):
            if any(weight > old.made.get(source, 0) * (1 + 1e-9) for source, weight in reuse.noise.items()):
                raise InputError("its results would be noisier than the old program admits")
            reuse = changed(old, selects=old.selects or reuse.selects)
        family = [changed(graph, reuse=reuse.with_headroom() if self._roomy else reuse) for graph in built]
        if fault := next(filter(None, map(self._pins.fault, family)), None):
            raise InputError(fault)
        return family


def _modulus(ports: ProgramPorts) -> int:
    return next(iter(ports.inputs.values())).encodings[0].modulus


def _in_old_digits(options: Options, old: ProgramPorts) -> list[Representation]:
    """Lists the representations that split the old inputs as they were, with carries that their encoding holds."""
    sizes = [options.digit_bits] if options.digit_bits else [None, *range(1, 7)]
    found = [each for bits in sizes for each in representations(replace(options, digit_bits=bits))]
    found += [replace(each, capacity=max(most, 2 * each.base)) for most in (_modulus(old) // 2, 0) for each in found]
    alike = [
        each
        for each in dict.fromkeys(found)
        if each.kind == "radix"
        and all(radix_layout(port.low, port.high, each) == port.layout for port in old.inputs.values())
    ]
    return sorted(alike, key=lambda each: 2 * each.capacity > _modulus(old))


def _shares(network: Network) -> bool:
    arguments = [wire.arguments for wire in network.wires if isinstance(wire, Lookup)]
    return len(set(arguments)) < len(arguments)


def _reuse(built: Sequence[FheGraph], public_key: bool) -> Reuse:
    """Bounds the noise of every result. None depends on the noise of the inputs, but for those that are inputs."""
    loudest = noise(large_input=1, public_input=public_key)
    for graph in built:
        values = variances(graph)
        loudest = np.vstack([loudest, *(values[result.value] for result in graph.outputs.values())]).max(axis=0)
    weights = {source: float(weight) for source, weight in zip(SOURCES, loudest, strict=True) if weight}
    return Reuse(noise=weights, selects=any(graph.selects for graph in built))


def _demands(
    family: Sequence[FheGraph], goal: Goal, pattern: str | None, parameters: Parameters | None
) -> tuple[list[Extender | None], list[Demand]]:
    """The functions' failures are summed, so each alone meets the goal."""
    analyses = list(map(Demands, family))
    extends: list[Extender | None] = [None]
    if pattern in (None, "extended"):
        extends = [*extenders(sum((each.extendable_boxes for each in analyses), Counter()), goal, pattern is not None)]
    kind: CircuitBootstrap = (parameters and parameters.circuit_bootstrap) or "refined"

    def together(extend: Extender | None) -> Demand:
        parts = [each.demand(kind, extend) for each in analyses]
        checks, work = tuple(check for part in parts for check in part.checks), Work.total(part.work for part in parts)
        return replace(parts[0], checks=checks, work=work, least_size=max(part.least_size for part in parts))

    return extends, list(map(together, extends))
