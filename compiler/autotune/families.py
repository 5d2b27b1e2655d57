"""Builds families: one graph for each of several reusable functions, all with the same digits, encoding and noise."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from lathe.compiler.autotune.candidates import EFFORT, VARIATION_EFFORT
from lathe.compiler.autotune.lowerings import representations
from lathe.compiler.autotune.recipes import fingerprint
from lathe.compiler.graph import Graph
from lathe.compiler.network import Lookup, Network
from lathe.compiler.options import Options
from lathe.compiler.pins import Pins
from lathe.compiler.program import operations as ops
from lathe.compiler.program.demands import Demands
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.noise import variances
from lathe.compiler.program.ports import ProgramPorts
from lathe.compiler.program.reuse import Reuse
from lathe.compiler.storage import changed
from lathe.compiler.tfhe.codegen import Plan, UnfitError, generate_code
from lathe.compiler.tfhe.integers import Representation, lower_in
from lathe.compiler.tfhe.integers.rewriting import radix_layout
from lathe.errors import InputError, LatheError
from lathe.optimizer.demand import SOURCES, noise
from lathe.optimizer.point import Floats
from lathe.progress import Progress


class Member:
    """One way to compute one function. It keeps its graphs, since it may be a member of many families."""

    def __init__(self, network: Network, plan: Plan) -> None:
        self.network, self._plan = network, plan
        self.built = cache(self._built)
        self.loudest = cache(self._loudest)
        self._analyses: dict[tuple[int, str], Demands] = {}
        self.spent = 0
        """The work of analysing its graphs so far, in wires."""

    @cached_property
    def digits(self) -> object:
        """The layouts of the inputs and outputs. Members that agree in these can replace each other."""
        return self.network.layouts, [output.layout for output in self.network.outputs.values()]

    def _built(self, least_modulus: int) -> FheGraph:
        if least_modulus > 1 and _modulus((free := self.built(1)).ports) == least_modulus:
            return free
        return generate_code(self.network, replace(self._plan, port_modulus=least_modulus))

    def _loudest(self, modulus: int) -> Floats:
        """Returns the largest weight that each source of noise has in any result."""
        values = variances(graph := self.built(modulus))
        return np.asarray(np.vstack([values[each.value] for each in graph.outputs.values()]).max(axis=0, initial=0))

    def analysis(self, modulus: int, reuse: Reuse) -> Demands:
        if (key := (modulus, reuse.model_dump_json())) not in self._analyses:
            self._analyses[key] = Demands(changed(self.built(modulus), reuse=reuse))
            self.spent += len(self.network.wires)
        return self._analyses[key]


@dataclass(frozen=True)
class Family:
    members: Sequence[Member]
    analyses: Sequence[Demands]

    @property
    def graphs(self) -> list[FheGraph]:
        return [each.graph for each in self.analyses]


class Families:
    """Yields the families that are worth pricing. `roomy` ones leave headroom for storing their results.

    First every function is lowered in the same way. Then the best family is improved one function at a time, since a
    way that suits a product may slow down a comparison beside it.
    """

    def __init__(
        self, graphs: Sequence[Graph], plans: list[Plan], options: Options, progress: Progress | None, roomy: bool
    ) -> None:
        self._graphs, self._progress, self._roomy, self._pins = graphs, progress, roomy, options.pins or Pins()
        self._public_key, self._old = options.public_key, self._pins.old_ports
        self._plans = [replace(plan, public_key=options.public_key) for plan in plans]
        self._choices = [each for each in representations(options) if each.kind == "radix"]
        self._members: list[dict[object, Member]] = [{} for _ in graphs]
        self._tried = set[tuple[Member, ...]]()
        self.best: Family | None = None
        """The cheapest family so far. The caller that prices the families sets it."""
        self.cut_short = False
        self.refusal: LatheError | None = None
        if self._old:
            self._choices = _in_old_digits(options, self._old)
            self.refusal = (
                None
                if self._choices
                else InputError("the options given would split values into other digits than the old program's")
            )

    def __iter__(self) -> Iterator[Family]:
        yield from self._uniform()
        limit, before = self._spent() + VARIATION_EFFORT, None
        while self.best and self.best is not before:
            before = self.best
            for place, known in enumerate(self._members):
                for member in known.values():
                    if self._spent() > limit:
                        self.cut_short = True
                        return
                    if member.digits == (members := self.best.members)[place].digits:
                        yield from self._family([*members[:place], member, *members[place + 1 :]])

    def _spent(self) -> int:
        return sum(member.spent for known in self._members for member in known.values())

    def _uniform(self) -> Iterator[Family]:
        peers = [each for graph in self._graphs for each in graph.inputs.items() if each[1].secret]
        peers += [(name, port.declared) for name, port in self._old.inputs.items()] if self._old else []
        for done, choices in enumerate(self._choices):
            if self._spent() > (EFFORT if self.best else 20 * EFFORT):
                self.cut_short = True
                return
            try:
                networks = [lower_in(graph, choices, peers) for graph in self._graphs]
            except InputError as error:
                self.refusal = self.refusal or error
                continue
            for plan in self._plans if any(map(_shares, networks)) else self._plans[:1]:
                yield from self._family([self._member(*each, plan) for each in enumerate(networks)])
            if self._progress:
                self._progress(done + 1, len(self._choices))

    def _member(self, place: int, network: Network, plan: Plan) -> Member:
        plan = plan if _shares(network) else self._plans[0]
        key = fingerprint(network), self._plans.index(plan)
        return self._members[place].setdefault(key, Member(network, plan))

    def _family(self, members: Sequence[Member]) -> Iterator[Family]:
        if tuple(members) in self._tried:
            return
        self._tried.add(tuple(members))
        try:
            family = self._agreed(members)
        except (InputError, UnfitError) as error:
            self.refusal = self.refusal or error
        else:
            yield family

    def _agreed(self, members: Sequence[Member]) -> Family:
        """Gives all members the finest encoding that any needs, and inputs as noisy as the noisiest result."""
        pinned = _modulus(self._old) if self._old else None
        built = [each.built(pinned or 1) for each in members]
        for graph, source in zip(built, self._graphs, strict=True):
            if not any(isinstance(op, ops.Rotation | ops.CircuitBootstrap) for op in graph.operations):
                raise InputError(f"no output of {source.name} depends on a secret, so it has nothing to reuse")
        modulus = max(_modulus(graph.ports) for graph in built)
        if pinned and modulus != pinned:
            raise InputError(
                f"its lookups need digits encoded in steps of 1/{modulus} of the torus, and the stored ones have "
                f"steps of 1/{pinned}"
            )
        reuse = _reuse(members, modulus, self._public_key)
        if self._old and (old := self._old.reuse):
            if any(weight > old.made.get(source, 0) * (1 + 1e-9) for source, weight in reuse.noise.items()):
                raise InputError("its results would be noisier than the old program's inputs may be")
            reuse = changed(old, selects=old.selects or reuse.selects)
        reuse = reuse.with_headroom() if self._roomy else reuse
        family = Family(members, [each.analysis(modulus, reuse) for each in members])
        if fault := next(filter(None, map(self._pins.fault, family.graphs)), None):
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
    """Says whether several lookups have the same arguments, and so could share a blind rotation."""
    arguments = [wire.arguments for wire in network.wires if isinstance(wire, Lookup)]
    return len(set(arguments)) < len(arguments)


def _reuse(members: Sequence[Member], modulus: int, public_key: bool) -> Reuse:
    """Bounds the noise of every result.

    A result's noise does not depend on that of the inputs, unless it is an input.
    """
    fresh = noise(large_input=1, public_input=public_key)
    loudest = np.max([fresh, *(each.loudest(modulus) for each in members)], axis=0)
    weights = {source: float(weight) for source, weight in zip(SOURCES, loudest, strict=True) if weight}
    return Reuse(noise=weights, selects=any(each.built(modulus).selects for each in members))
