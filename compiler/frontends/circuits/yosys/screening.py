"""Takes out of a flat module all that Yosys would settle silently: conflicts, undriven nets, x, z and latches."""

import re
from dataclasses import dataclass

from lathe.compiler.frontends.circuits.netlist import Fault, Undefined
from lathe.compiler.frontends.circuits.text import Text
from lathe.compiler.frontends.circuits.yosys.modules import Bit, Cell, Module, Port, Wire, plain

_LATCH = re.compile(r"\$(a?dlatch(sr)?|sr|_DLATCH\w*|_SR_\w*)")
_FORMAL = re.compile(r"\$((any|all)(const|seq)|anyinit|initstate)")
_EQUALITIES = ("$eq", "$ne", "$eqx", "$nex")
MOST_LINES_SEARCHED = 10**6


@dataclass(frozen=True)
class Screened:
    """A module after screening. Each of its nets is an input, a cell's output or one of `strays`, and only a memory
    reads an x.
    """

    module: Module
    strays: dict[Bit, Fault | Undefined]
    """The nets that have no value, each with the reason. A fault is an error only if an output turns out to depend on
    it.
    """
    port_sources: dict[str, str]


def screen(module: Module, text: Text) -> Screened:
    return _Screen(module, text).result()


class _Screen:
    def __init__(self, module: Module, text: Text) -> None:
        self.module, self.text, self.texts = module, text, [*text.others.values(), text]
        self.labels, self.initial = module.labels(), module.initial_values()
        self.declared = {
            bit: str(wire.attributes["src"])
            for wire in module.netnames.values()
            if "src" in wire.attributes
            for bit in wire.bits
        }
        self.drivers: dict[Bit, Cell | None] = {}
        """The cell that drives each net, or None for an input."""
        self.strays: dict[Fault | Undefined, Bit] = {}
        self.searches = 0
        self.settled: dict[Bit, Bit] = {"0": "0", "1": "1"}
        self.fresh = 2 + max((b for wire in module.netnames.values() for b in wire.bits if type(b) is int), default=0)

    def result(self) -> Screened:
        module, ports, cells = self.module, {}, {}
        sources = {name: self._declared(name) for name in module.ports}
        self._find_drivers(sources)
        for name, port in module.ports.items():
            places = (f"bit {place} of " if len(port.bits) > 1 else "" for place in range(len(port.bits)))
            undriven = (f"{place}output {plain(name)} is undriven" for place in places)
            bits = [self._settle(bit, sources[name], words) for bit, words in zip(port.bits, undriven, strict=True)]
            ports[name] = Port(direction=port.direction, bits=bits, signed=port.signed)
        for name, cell in module.cells.items():
            if cell.type != "$_BUF_" and (cell.bits("output") or _is_memory(cell)) and not _problem(cell):
                cells[name] = self._settled_cell(cell)
        names = {
            name: Wire(bits=[self.settled.get(bit, bit) for bit in wire.bits], offset=wire.offset, upto=wire.upto)
            for name, wire in module.netnames.items()
            if not wire.hide_name
        }
        held = {bit for cell in cells.values() for bit in cell.connections.get("Q", ())}
        starting_at_one = dict.fromkeys(self._end(bit)[0] for bit, value in self.initial.items() if value == "1")
        if ones := [bit for bit in starting_at_one if bit in held]:
            names["$ones"] = Wire(bits=ones, hide_name=1, attributes={"init": "1" * len(ones)})
        strays = {bit: stray for stray, bit in self.strays.items()}
        return Screened(Module(ports=ports, cells=cells, memories=module.memories, netnames=names), strays, sources)

    def _declared(self, port: str) -> str:
        return str(self.module.netnames[port].attributes.get("src", self.text.file))

    def _find_drivers(self, sources: dict[str, str]) -> None:
        for name, port in self.module.ports.items():
            if port.direction == "inout":
                raise self.text.error(sources[name], f"{plain(name)} is an inout port; make it an input or an output")
            for bit in port.bits if port.direction == "input" else ():
                if bit in self.drivers or isinstance(bit, str):
                    raise self.text.error(sources[name], f"input {plain(name)} has a second driver")
                self.drivers[bit] = None
        for cell in self.module.cells.values():
            if not cell.type.startswith("$") or set(cell.connections) - set(cell.port_directions):
                kind = plain(cell.type)
                raise self.text.error(self._source(cell), f"the module {kind} is not defined, or has no body")
            if cell.type == "$_BUF_" and not cell.has_pins("AY"):
                raise self.text.error(self._source(cell), "a $_BUF_ has the one-bit pins A and Y")
            for bit in cell.bits("output") + cell.bits("inout"):
                if bit in self.drivers or bit in ("0", "1"):
                    raise self._conflict(bit, cell)
                if isinstance(bit, int):
                    self.drivers[bit] = cell

    def _conflict(self, bit: Bit, cell: Cell) -> Exception:
        sources = self._assignments(bit)
        if first := self.drivers.get(bit):
            sources = sources if sources[1:] else [self._source(first), self._source(cell)]
            other = f"the other is at {sources[0]}" if sources[0] != sources[1] else "it may have only one"
            return self.text.error(sources[1], f"{self._label(bit)} has two drivers; {other}")
        kind = "a constant" if isinstance(bit, str) else "an input"
        return self.text.error(self._source(cell), f"{self._label(bit)} has two drivers; it is also {kind}")

    def _label(self, bit: Bit) -> str:
        return self.labels.get(bit, "a net")

    def _assignments(self, bit: Bit) -> list[str]:
        """Returns the lines that look like an assignment to that net. Yosys keeps no line for a plain assignment."""
        name = re.escape(self._label(bit).partition("[")[0].rpartition(".")[2])
        index = re.escape("".join(self._label(bit).partition("[")[1:]))
        pattern = re.compile(rf"(?<![\w$]){name}\s*({index}|\[[^\]]*:[^\]]*\])?\s*<?=(?!=)")
        lines = ((text.file, number, line) for text in self.texts for number, line in enumerate(text.lines, 1))
        return [f"{file}:{number}" for file, number, line in lines if pattern.search(line.partition("//")[0])]

    def _source(self, cell: Cell, search: bool = True) -> str:
        if "src" in cell.attributes:
            return str(cell.attributes["src"])
        driven = [*cell.bits("output"), "0"][0]
        found = self._assignments(driven) if search and driven in self.labels else []
        return found[0] if found else self.declared.get(driven, self.text.file)

    def _settled_cell(self, cell: Cell) -> Cell:
        source = self._source(cell, search=False)
        connections = {
            port: [self._operand(cell, bit, source) for bit in bits]
            if cell.port_directions[port] == "input"
            else [bit if isinstance(bit, int) else self._new_net() for bit in bits]
            for port, bits in cell.connections.items()
        }
        settled = cell.model_copy(update={"connections": connections, "attributes": {"src": source}})
        if cell.type == "$shiftx":  # A select out of range gives x, and this shift gives 0.
            settled.type, settled.parameters = "$shift", cell.parameters | {"A_SIGNED": 0}
        return settled

    def _operand(self, cell: Cell, bit: Bit, source: str) -> Bit:
        """Returns what a cell's input really reads. A memory's unused pins and missing contents are x, and must stay
        constants.
        """
        return "x" if _is_memory(cell) and self._end(bit)[0] == "x" else self._settle(bit, source)

    def _end(self, bit: Bit) -> tuple[Bit, dict[Bit, Cell]]:
        """Follows assignments, as far as a net that is settled or was met before, and lists them."""
        chain: dict[Bit, Cell] = {}
        while (
            bit not in self.settled and bit not in chain and (cell := self.drivers.get(bit)) and cell.type == "$_BUF_"
        ):
            chain[bit], bit = cell, cell.connections["A"][0]
        return self.settled.get(bit, bit), chain

    def _settle(self, bit: Bit, source: str, undriven: str | None = None) -> Bit:
        """Returns the net or constant that a reader at `source` really reads, at the end of any
        chain of assignments.
        """
        bit, chain = self._end(bit)
        if bit in self.settled:
            end = bit
        elif bit in chain:
            names = [self._label(each) for each in [*list(chain)[list(chain).index(bit) :][:12], bit]]
            end = self._stray(Fault(self._where(chain[bit]), f"combinational loop: {' reads '.join(names)}"))
        elif bit not in self.drivers:
            last = next(reversed(chain.values()), None)
            end = self._without_driver(bit, self._where(last) if last else source, None if last else undriven)
        elif (cell := self.drivers[bit]) and (problem := _problem(cell)):
            end = self._stray(Fault(self._where(cell), problem.format(self._label(bit))))
        else:
            end = bit
        self.settled |= dict.fromkeys(chain, end)
        return end

    def _where(self, cell: Cell) -> str:
        """Returns a cell's source line. A search for one reads the whole file, so only the first few cells get a
        search.
        """
        self.searches += 1
        return self._source(
            cell, search=self.searches * sum(len(text.lines) for text in self.texts) < MOST_LINES_SEARCHED
        )

    def _without_driver(self, bit: Bit, source: str, undriven: str | None) -> Bit:
        if bit in self.initial:
            return self.initial[bit]
        if bit == "x":
            return self._stray(Undefined(source))
        if bit == "z":
            return self._stray(Fault(source, "z has no value in a circuit; write a tri-state bus as a multiplexer"))
        return self._stray(Fault(source, undriven or f"{self._label(bit)} is read here, but is undriven"))

    def _stray(self, stray: Fault | Undefined) -> Bit:
        if stray not in self.strays:
            net = self.strays[stray] = self._new_net()
            self.settled[net] = net
        return self.strays[stray]

    def _new_net(self) -> int:
        self.fresh += 1
        return self.fresh


def _is_memory(cell: Cell) -> bool:
    return cell.type.startswith("$mem")


def _problem(cell: Cell) -> str | None:
    """Says why a cell's output has no value, or returns None. The message has braces for the net's name."""
    if _LATCH.fullmatch(cell.type):
        return "{} is a latch: assign it on every path, or make it a register on a clock edge"
    if cell.type in ("$tribuf", "$_TBUF_"):
        return "{} can be z, which has no value in a circuit; write a tri-state bus as a multiplexer"
    if _FORMAL.fullmatch(cell.type):
        return "{} is a free value for formal proofs; make it an input"
    if cell.type in _EQUALITIES and {"x", "z"} & set(cell.bits("input")):
        return "this compares with x or z, which no bit is; for a wildcard, use casez"
    return None
