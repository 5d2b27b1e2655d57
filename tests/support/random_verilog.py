"""Makes random sequential Verilog, and compares what Lathe reads from it with Icarus Verilog's simulation."""

import subprocess
from dataclasses import dataclass
from pathlib import Path
from random import Random

from support.designs import design, outputs_of

from lathe.compiler.frontends.circuits.yosys import working

CYCLES, RUNS = 6, 4
_GATES = "flatten; memory_collect; memory_map; setundef -zero -undriven -init; async2sync; synth -noabc; dffunmap"
ROUTES = {
    "top.v": None,
    "words.json": "write_json {words.json}",
    "gates.json": f"{_GATES}; write_json {{gates.json}}",
    "top.blif": f"{_GATES}; write_blif {{top.blif}}",
    "top.aag": f"{_GATES}; aigmap; opt_clean; write_aiger -ascii -symbols {{top.aag}}",
}
"""The files in which a design reaches Lathe, and how Yosys writes each."""
_BINARY = ["+", "-", "*", "&", "|", "^", "~^", "<", ">=", "==", "!=", "&&", "||"]
_STAGE = """
module stage #(parameter W = 1, parameter [W-1:0] START = 0) (input c, input [W-1:0] d, output reg [W-1:0] q = START);
  always @(EDGE c) q <= d;
endmodule
"""


@dataclass(frozen=True)
class Signal:
    name: str
    width: int
    signed: bool = False
    low: int = 0
    ascending: bool = False

    @property
    def type(self):
        return f"{'signed ' * self.signed}{self.part(0, self.width - 1)}"

    def part(self, first, last):
        ends = self.low + last, self.low + first
        return "[{}:{}]".format(*ends[:: -1 if self.ascending else 1])


class RandomDesign:
    """It has no x: whatever Lathe starts at 0 by default is set to 0 for Icarus."""

    def __init__(self, seed, file="top.v", registers=8):
        """Another file has what Yosys makes of the Verilog, so the design avoids what Yosys alone gets wrong there."""
        self.direct = file == "top.v"
        self.chance = chance = Random(seed)
        self.edge = chance.choice(["posedge", "posedge", "negedge"])
        self.inputs = [Signal("rst", 1), Signal("en", 1), self._signal("a"), self._signal("b")]
        state = [self._signal(f"r{number}") for number in range(registers)]
        self.readable, self.outputs, ports, body = [*self.inputs[1:], *state], [], [], []
        declarations = []
        for each in state:
            kind, initializer, lines = chance.choice([self._register] * 3 + [self._instance, self._memory])(each)
            declaration = f"{kind} {each.type} {each.name}{initializer}"
            if chance.random() < 0.5:
                self.outputs.append(each)
                ports.append(f"output {declaration}")
            else:
                declarations.append(f"{declaration};")
            body += lines
            for number in range(chance.randint(each not in self.outputs, 2)):
                self.outputs.append(alias := self._signal(f"{each.name}_{number}"))
                ports.append(f"output {alias.type} {alias.name}")
                value = chance.choice([each.name, self._select(each), f"{each.name} ^ {self._expression()}"])
                body.append(f"assign {alias.name} = {value};")
        ports = ["input clk", *(f"input {each.type} {each.name}" for each in self.inputs), *ports]
        lines = ["module top(", ",\n".join(ports), ");", *declarations, *body, "endmodule"]
        self.text = "\n".join(lines) + _STAGE.replace("EDGE", self.edge)

    def _signal(self, name):
        chance = self.chance
        ascending = self.direct and chance.random() < 0.2  # Ports of one bit join with the lowest index lowest.
        return Signal(name, chance.randint(1, 6), chance.random() < 0.3, chance.choice([0, 0, 2]), ascending)

    def _constant(self, width):
        return f"{width}'{self.chance.choice(['d', 'd', 'sd'])}{self.chance.getrandbits(width)}"

    def _select(self, signal):
        return signal.name + signal.part(*sorted(self.chance.choices(range(signal.width), k=2)))

    def _moving_select(self, signal):
        """At a place that the inputs choose, and within the signal."""
        width = self.chance.randint(1, signal.width)
        start = f"{signal.low} + {{b, a}} % {signal.width - width + 1}"
        return signal.name + self.chance.choice([f"[{start} +: {width}]", f"[{start} + {width - 1} -: {width}]"])

    def _expression(self, depth=2):
        chance = self.chance
        if not depth or chance.random() < 0.2:
            signal = chance.choice(self.readable)
            return chance.choice([signal.name, signal.name, self._select(signal), self._constant(signal.width)])
        x, y, z = (self._expression(depth - 1) for _ in range(3))
        amount = f"{{1'b0, {self._select(chance.choice(self.readable))}}}"  # Icarus 11 may take a bare one as signed.
        forms = [
            *(f"({x} {operator} {y})" for operator in chance.sample(_BINARY, 6)),
            f"({x} {chance.choice(['<<', '>>', '>>>'])} {amount})",
            f"({x} {chance.choice('/%')} ({y} | 2'sd1))",
            f"({chance.choice(['~', '-', '!', '^', '&', '|'])}{x})",
            f"{chance.choice(['$signed', '$unsigned'])}({x})",
            f"({x} ? {y} : {z})",
            f"{{{x}, {y}}}",
            self._moving_select(chance.choice(self.readable)),
        ]
        return chance.choice(forms)

    def _start(self, signal):
        """What follows its declaration, and the lines that set it otherwise."""
        value, zero = self._constant(signal.width), f"`ifdef __ICARUS__\ninitial {signal.name} = 0;\n`endif"
        ways = [(f" = {value}", []), ("", [f"initial {signal.name} = {value};"])]
        return self.chance.choice([*ways, *ways, ("", [zero])])

    def _register(self, signal):
        """Each condition reads an input, so that something drives it."""
        name, value, reset = signal.name, self._expression, self._constant(signal.width)
        tick, (initializer, lines) = f"always @({self.edge} clk)", self._start(signal)
        forms = [
            f"{tick} {name} <= {value()};",
            f"{tick} if ({value(1)} ^ en) {name} <= {value()};",
            f"{tick} if (rst) {name} <= {reset}; else if (en) {name} <= {value()};",
            f"always @({self.edge} clk or posedge rst) if (rst) {name} <= {reset}; else {name} <= {value()};",
            f"{tick} case ({{{value(1)}}} ^ en) 0: {name} <= {value()}; 1, 2: {name} <= {value(0)}; endcase",
            f"{tick} begin {name} <= {value()}; if (en) {self._select(signal)} <= {value(1)}; end",
            f"{tick} begin : {name}_block reg [3:0] t; t = {value()}; t = t + {value(0)}; {name} <= t; end",
            f"{tick} {self._moving_select(signal)} <= {value(1)};",
            f"{tick} {name} <= {self.chance.choice([name, reset, 'a'])};",
        ]
        if "ICARUS" not in "".join(lines):
            forms += [f"{tick} {self._select(signal)} <= {value()};", ""]
        return "reg", initializer, [*lines, self.chance.choice(forms)]

    def _instance(self, signal):
        name, width = signal.name, signal.width
        instance = f"stage #({width}, {self._constant(width)}) {name}_stage(clk, {name}_d, {name});"
        return "wire", "", [f"wire [{width - 1}:0] {name}_d = {self._expression()};", instance]

    def _memory(self, signal):
        chance, name, first = self.chance, f"{signal.name}_memory", self.chance.choice([0, 0, 3, 4])

        def entry():
            return f"{name}[{first} + ({{{self._expression(1)}}} & 3)]"

        lines = [f"reg {signal.type} {name} [{first}:{first + 3}];"]
        for at in range(first, first + 4):
            given = f"initial {name}[{at}] = {self._constant(signal.width)};"
            lines.append(chance.choice([given, given, f"`ifdef __ICARUS__\ninitial {name}[{at}] = 0;\n`endif"]))
        part = self._select(signal).removeprefix(signal.name) if self.direct and chance.random() < 0.4 else ""
        parts, plain = ["", part][: chance.randint(0, 2)], not (signal.low or signal.ascending)
        writes = " ".join(f"if ({self._expression(0)}) {entry()}{part} <= {self._expression(1)};" for part in parts)
        lines.append(f"always @({self.edge} clk) begin {writes} end")
        if chance.random() < 0.5:
            return "wire", "", [*lines, f"assign {signal.name} = {name}[{first} + ({{a, b}} & 3)];"]
        initializer, start = self._start(signal)
        read = f"always @({self.edge} clk) if (en) {signal.name} <= {entry()}{part * plain};"
        return "reg", initializer, [*lines, *start, read]

    def stimulus(self):
        """The bits of each input, in each cycle."""
        drawn = {each.name: [self.chance.getrandbits(each.width) for _ in range(CYCLES)] for each in self.inputs}
        return drawn | {"rst": [int(self.chance.random() < 0.15) for _ in range(CYCLES)]}


def icarus(made, stimulus, folder):
    """The bits of each output, in each cycle: inputs are applied, outputs are read, and then the clock ticks."""
    names = [each.name for each in made.outputs]
    lines = [f"module bench; reg clk = {int(made.edge == 'negedge')};"]
    lines += [f"reg {each.type} {each.name} = 0;" for each in made.inputs]
    lines += [f"wire [{each.width - 1}:0] {each.name};" for each in made.outputs]
    lines += [f"top top({', '.join(['clk', *stimulus, *names])});", "initial begin"]
    for cycle in range(CYCLES):
        lines += ["#1;", *(f"{name} = {values[cycle]};" for name, values in stimulus.items())]
        lines.append(f'#1 $display("{" %d" * len(names)}", {", ".join(names)}); clk = !clk; #1 clk = !clk;')
    (folder / "bench.v").write_text("\n".join([*lines, "end endmodule", made.text]))
    subprocess.run(["iverilog", "-o", "bench", "bench.v"], cwd=folder, check=True)
    printed = subprocess.run(["vvp", "bench"], cwd=folder, check=True, capture_output=True, text=True).stdout
    rows = [list(map(int, line.split())) for line in printed.splitlines()]
    return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


def differences(seed, file, folder: Path, registers=8):
    """Where any structure of that design, read from that file of `ROUTES`, is not what Icarus simulates."""
    made = RandomDesign(seed, file, registers)
    content = made.text.encode()
    if ROUTES[file]:
        with working(folder) as yosys:
            (yosys.work / "top.v").write_bytes(content)
            yosys.run(["read_verilog {top.v}", "hierarchy -top top", "proc", ROUTES[file]])
            content = (yosys.work / file).read_bytes()
    top = {"top": "top"} if file == "top.v" else {}
    circuit, found = design(folder / file, content, cycles=CYCLES, **top), []
    for _ in range(RUNS):
        stimulus = made.stimulus()
        expected, given = icarus(made, stimulus, folder), {"clk": [0] * CYCLES} | stimulus
        values = {name: _within(given[name], port) for name, port in circuit.declared.items()}
        for structure in circuit.structures:
            outputs = outputs_of(circuit, structure, **values)
            for each in made.outputs:
                if (bits := [value % 2**each.width for value in outputs[each.name]]) != expected[each.name]:
                    found.append(f"{structure}: {each.name} is {bits}, and not {expected[each.name]}, on {stimulus}")
    return found


def _within(values, port):
    return [(value - port.low) % port.span + port.low for value in values]
