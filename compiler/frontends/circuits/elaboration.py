"""Turns a netlist into a circuit: orders its gates, reports its faults, and repeats it for each clock cycle."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

from lathe.compiler.frontends.circuits.builder import Builder
from lathe.compiler.frontends.circuits.limits import MAX_GATES, MAX_PORT_BITS, check_count
from lathe.compiler.frontends.circuits.model import FALSE, Bus, Circuit, Logic
from lathe.compiler.frontends.circuits.netlist import Fault, Gate, Net, Netlist, Register, Undefined, Wires
from lathe.spelling import setting

TRIALS = 4096


@dataclass(frozen=True)
class _Step:
    """One cycle. The logic reads `leaves`, and gives the output bits and then the next value of each register."""

    logic: Logic
    leaves: list[Net]
    registers: dict[Net, Register]
    clock: Net | None


def elaborate(netlist: Netlist, cycles: int | None = None) -> Circuit:
    """Returns the circuit of a netlist, unrolled for `cycles`. Only what the outputs depend on is checked and kept."""
    text, inputs, outputs = netlist.text, netlist.buses("input"), netlist.buses("output")
    if not outputs:
        raise text.error(text.file, "the design has no outputs")
    step = _step(netlist, inputs, outputs)
    if step.registers and cycles is None:
        net, register = next(iter(step.registers.items()))
        advice = f"say how long to run with {setting('cycles')}"
        raise text.error(register.source, f"{netlist.label(net)} is a register, so {advice}")
    _warn_of_undefined(netlist, step)
    inputs = {name: wires for name, wires in inputs.items() if list(wires.nets) != [step.clock]}
    logic, shape = _unrolled(step, inputs, outputs, cycles or 1), () if cycles is None else (cycles,)
    taken, given = ({n: Bus(len(w.nets), w.signed, shape) for n, w in side.items()} for side in (inputs, outputs))
    return Circuit(netlist.name, taken, given, {"as written": logic}, lines=text.quoted(logic.sources))


class _Walk:
    """Makes each net's literal after those that it reads."""

    def __init__(self, netlist: Netlist, leaves: Sequence[Net]) -> None:
        self.netlist, self.builder = netlist, Builder(len(leaves))
        self.literals = dict(zip(leaves, self.builder.inputs, strict=True))

    def literal(self, wanted: Net) -> int:
        literals, drivers = self.literals, self.netlist.drivers
        pending, path = [wanted], dict[Net, None]()
        while pending:
            if (net := pending[-1]) in literals:
                pending.pop()
                continue
            gate = drivers[net]
            assert isinstance(gate, Gate)
            if missing := [each for each in gate.inputs if each not in literals]:
                path[net] = None
                if closing := [each for each in missing if each in path]:
                    raise self._loop(list(path)[list(path).index(closing[0]) :])
                pending += reversed(missing)
            else:
                path.pop(net, None)
                self.builder.source = gate.source
                literals[net] = gate.function(self.builder, [literals[each] for each in gate.inputs])
        return literals[wanted]

    def _loop(self, nets: list[Net]) -> Exception:
        netlist = self.netlist
        named = [net for net in nets if net in netlist.labels] or nets
        names = [netlist.label(net) for net in [*named, named[0]]]
        shown = names if len(names) <= 12 else [*names[:6], "...", *names[-3:]]
        sources = [netlist.drivers[net].source for net in [*named, *nets]]
        source = next((each for each in sources if each != netlist.text.file), netlist.text.file)
        return netlist.text.error(source, f"combinational loop: {' reads '.join(shown)}")


def _step(netlist: Netlist, inputs: dict[str, Wires], outputs: dict[str, Wires]) -> _Step:
    netlist.drivers |= _floating(netlist, outputs)
    state = [net for net, driver in netlist.drivers.items() if isinstance(driver, Register | Undefined | Fault)]
    leaves = [*_nets(inputs), *state]
    walk = _Walk(netlist, leaves)
    roots, registers = [walk.literal(net) for net in _nets(outputs)], dict[Net, Register]()
    read, seen = list[Net](), set[int]()
    for root in roots:  # It grows by the next value of each register that is found.
        for net in (leaves[leaf] for leaf in walk.builder.support(root, seen)):
            read.append(net)
            if isinstance(driver := netlist.drivers[net], Fault):
                raise netlist.text.error(*driver)
            if isinstance(driver, Register):
                registers[net] = driver
                roots.append(walk.literal(driver.next))
    clock = _clock(walk, registers, inputs)
    if clock is not None and clock in read:
        raise netlist.text.error(
            netlist.drivers[clock].source, f"the clock {netlist.label(clock)} is also read as data"
        )
    return _Step(walk.builder.finish(roots), leaves, registers, clock)


def _nets(ports: dict[str, Wires]) -> list[Net]:
    return [net for wires in ports.values() for net in wires.nets]


def _floating(netlist: Netlist, outputs: dict[str, Wires]) -> dict[Net, Fault]:
    """Returns a fault for each net that is read but not driven."""
    floating, drivers = dict[Net, Fault](), netlist.drivers
    for name, wires in outputs.items():
        for place, net in enumerate(wires.nets):
            if net not in drivers:
                port = f"bit {place} of output {name}" if len(wires.nets) > 1 else f"output {name}"
                floating.setdefault(net, Fault(wires.source, f"{port} is undriven"))
    for driver in drivers.values():
        reads: Iterable[Net] = driver.inputs if isinstance(driver, Gate) else ()
        for net in (driver.next, driver.clock) if isinstance(driver, Register) else reads:
            if net not in drivers and net is not None:
                floating.setdefault(net, Fault(driver.source, f"{netlist.label(net)} is read here, but is undriven"))
    return floating


def _clock(walk: _Walk, registers: dict[Net, Register], inputs: dict[str, Wires]) -> Net | None:
    """Returns the clock: the input on one edge of which every register changes."""
    netlist, edges = walk.netlist, dict[int, str]()
    single = {walk.literals[wires.nets[0]]: wires.nets[0] for wires in inputs.values() if len(wires.nets) == 1}
    for net, register in registers.items():
        if register.clock is None:
            continue
        edge = walk.literal(register.clock) ^ register.falling
        edges.setdefault(edge, register.source)
        if edge & ~1 not in single:
            problem = "is not a one-bit input; write a gated or divided clock as an enable"
        elif len(edges) > 1:
            problem = f"is not the clock and edge at {next(iter(edges.values()))}; a design may have only one"
        else:
            continue
        raise netlist.text.error(register.source, f"the clock of {netlist.label(net)} {problem}")
    return single[min(edges) & ~1] if edges else None


def _warn_of_undefined(netlist: Netlist, step: _Step) -> None:
    """Warns if an undefined value (x) can reach an output. Most lie in branches that are never taken, so random trials
    look for one that matters.
    """
    drivers = [netlist.drivers.get(net) for net in step.leaves]
    suspects = list(dict.fromkeys(driver for driver in drivers if isinstance(driver, Undefined)))
    if not suspects:
        return
    values = step.logic.trials(TRIALS)

    def results(free: Iterable[Undefined]) -> list[int]:
        fixed = set(suspects).difference(free)
        zeroed = (isinstance(driver, Undefined) and driver in fixed for driver in drivers)
        return step.logic.evaluate([0 if zero else value for value, zero in zip(values, zeroed, strict=True)], TRIALS)

    expected, free = results(()), suspects
    if results(free) != expected:
        while half := len(free) // 2:
            free = free[:half] if results(free[:half]) != expected else free[half:]
        warnings.warn(f"{free[0].source}: an undefined value (x) can reach an output; it is taken as 0", stacklevel=1)


def _unrolled(step: _Step, inputs: dict[str, Wires], outputs: dict[str, Wires], cycles: int) -> Logic:
    taken, given = len(_nets(inputs)), len(_nets(outputs))
    if cycles == 1 and step.logic.inputs == taken:
        return step.logic
    check_count(cycles * (taken + given), MAX_PORT_BITS, "bits in its ports over all cycles")
    check_count(cycles * (len(step.logic) + len(step.leaves)), MAX_GATES, "gates over all cycles")
    builder = Builder(cycles * taken)
    fresh = iter(builder.inputs)
    fed = [{net: next(fresh) for net in wires.nets} for wires in inputs.values() for _ in range(cycles)]
    state, results = {net: int(register.initial) for net, register in step.registers.items()}, []
    for cycle in range(cycles):
        known = state | dict(chain.from_iterable(port.items() for port in fed[cycle::cycles]))
        made = builder.copy(step.logic, [known.get(net, FALSE) for net in step.leaves])
        results.append(iter(made))
        state = dict(zip(state, made[given:], strict=True))
    return builder.finish([next(result) for wires in outputs.values() for result in results for _ in wires.nets])
