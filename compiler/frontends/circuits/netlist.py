"""A design as its file gives it: nets with their drivers, in any order, and perhaps with faults."""

import re
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from lathe.compiler.frontends.circuits.gates import Function
from lathe.compiler.frontends.circuits.limits import MAX_GATES, MAX_PORT_BITS, check_count
from lathe.compiler.frontends.circuits.text import Text
from lathe.compiler.graph.limits import MAX_BITS

Net = Hashable
Side = Literal["input", "output"]


class Gate(NamedTuple):
    function: Function
    inputs: Sequence[Net]
    source: str


class Register(NamedTuple):
    next: Net
    initial: bool
    source: str
    clock: Net | None = None
    """The net that clocks it, or None in the formats that have one unnamed clock."""
    falling: bool = False


class Undefined(NamedTuple):
    """Verilog's x."""

    source: str


class Fault(NamedTuple):
    """A net that has no value."""

    source: str
    problem: str


class Input(NamedTuple):
    source: str


class Wires(NamedTuple):
    """A port's nets, the lowest bit first."""

    nets: Sequence[Net]
    source: str
    signed: bool = False


Driver = Gate | Register | Undefined | Fault | Input


@dataclass
class Netlist:
    name: str
    text: Text
    ports: dict[Side, dict[str, Wires]] = field(default_factory=lambda: {"input": {}, "output": {}})
    drivers: dict[Net, Driver] = field(default_factory=dict)
    labels: Mapping[Any, str] = field(default_factory=dict)
    """The name that messages give a net, where that is not the net itself."""
    _port_bits: int = 0

    def label(self, net: Net) -> str:
        return self.labels.get(net) or (net if isinstance(net, str) else f"wire {net}")

    def drive(self, net: Net, driver: Driver) -> None:
        if (first := self.drivers.get(net)) is not None:
            other = "it is also an input" if isinstance(first, Input) else f"the other is at {first.source}"
            raise self.text.error(driver.source, f"{self.label(net)} has two drivers; {other}")
        self.drivers[net] = driver
        check_count(len(self.drivers), MAX_GATES, "nets")

    def add_port(self, side: Side, name: str, wires: Wires) -> None:
        if (first := self.ports[side].get(name)) is not None:
            if side == "output" and first.nets == wires.nets:
                return
            raise self.text.error(wires.source, f"there is already an {side} {name}, at {first.source}")
        self._check_width(name, wires)
        self._port_bits += len(wires.nets)
        check_count(self._port_bits, MAX_PORT_BITS, "bits in its ports")
        self.ports[side][name] = wires
        for net in wires.nets if side == "input" else ():
            self.drive(net, Input(wires.source))

    def buses(self, side: Side) -> dict[str, Wires]:
        """The ports, with the one-bit ports `a[0]`, `a[1]`, ... joined as `a` if no index between them is missing."""
        ports, runs = self.ports[side], defaultdict[str, dict[int, str]](dict)
        for name, wires in ports.items():
            if len(wires.nets) == 1 and (match := re.fullmatch(r"(.+)\[(0|-?[1-9][0-9]{0,8})\]", name)):
                runs[match[1]][int(match[2])] = name
        whole = {base: run for base, run in runs.items() if base not in ports and max(run) - min(run) < len(run)}
        bases, buses = {name: base for base, run in whole.items() for name in run.values()}, dict[str, Wires]()
        for name, wires in ports.items():
            if name not in bases:
                buses[name] = wires
            elif (base := bases[name]) not in buses:
                buses[base] = Wires([ports[bit].nets[0] for _, bit in sorted(whole[base].items())], wires.source)
                self._check_width(base, buses[base])
        return buses

    def _check_width(self, name: str, wires: Wires) -> None:
        if len(wires.nets) > MAX_BITS:
            raise self.text.error(
                wires.source, f"{name} has {len(wires.nets):,} bits, and a port's limit is {MAX_BITS:,}"
            )
