"""BLIF: covers, latches, subcircuits, and the cells of Yosys."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from lathe.compiler.frontends.circuits.formats.blif_cells import add_cell, is_cell
from lathe.compiler.frontends.circuits.gates import GATES, Function, cover
from lathe.compiler.frontends.circuits.limits import MAX_GATES, check_count
from lathe.compiler.frontends.circuits.netlist import Gate, Netlist, Register, Wires
from lathe.compiler.frontends.circuits.text import Text

_ANNOTATIONS = (
    ".area",
    ".delay",
    ".wire",
    ".input_",
    ".output_",
    ".default_",
    ".max_input_load",
    ".cycle",
    ".clock_event",
    ".attr",
    ".param",
    ".cname",
    ".and_gate_delay",
)
_IMPLIED = {"$false": "GND", "$true": "VDD", "$undef": "GND"}
"""The constants that `write_blif -impltf` leaves out."""
DEEPEST = 100


@dataclass
class _Statement:
    source: str
    command: str
    words: list[str]
    rows: list[tuple[str, list[str]]] = field(default_factory=list)
    """The lines of a cover, as pairs of a source and its words."""


@dataclass
class _Model:
    name: str
    inputs: list[tuple[str, str]] = field(default_factory=list)
    """Pairs of a name and its source."""
    outputs: list[tuple[str, str]] = field(default_factory=list)
    body: list[_Statement] = field(default_factory=list)
    starts_at_one: set[str] = field(default_factory=set)
    """The outputs of Yosys's flip-flops that `.gateinit` sets."""


def read_blif(netlist: Netlist, top: str | None = None) -> None:
    """Reads a BLIF file into `netlist`. The first model is the design, unless `top` names another."""
    text, models = netlist.text, _models(netlist.text)
    if not models:
        raise text.error(text.file, "there is no .model in it")
    if top is not None and top not in models:
        raise text.error(text.file, f"there is no model {top!r}; it has {', '.join(models)}")
    model = models[top or next(iter(models))]
    netlist.name = top or netlist.name
    check_count(_size(text, models, model, {}, ()), MAX_GATES, "gates")
    for name, source in model.inputs:
        netlist.add_port("input", name, Wires([name], source))
    for name, source in model.outputs:
        netlist.add_port("output", name, Wires([name], source))
    _instantiate(netlist, models, model, "")


def _lines(text: Text) -> Iterator[tuple[str, list[str]]]:
    start, words = "", list[str]()
    for source, line in text.statements():
        start = start or source
        words += line.removesuffix("\\").split()
        if words and not line.endswith("\\"):
            yield start, words
            start, words = "", []
    if words:
        raise text.error(start, "syntax error: the file ends within this line")


def _models(text: Text) -> dict[str, _Model]:
    models, model, last, skipping = dict[str, _Model](), None, None, False
    for source, (command, *words) in _lines(text):
        if skipping and command != ".end":
            continue
        if not command.startswith("."):
            if last is None or last.command != ".names":
                raise text.error(source, "syntax error: expected a command, such as .names")
            last.rows.append((source, [command, *words]))
            continue
        if command == ".model" or not models:
            if (name := " ".join(words) if command == ".model" else "") in models:
                raise text.error(source, f"there is already a model {name}")
            model = models[name] = _Model(name)
        if model is None:
            raise text.error(source, "syntax error: expected .model after .end")
        command = ".subckt" if command == ".gate" and is_cell("".join(words[:1])) else command
        last, skipping = _Statement(source, command, words), command == ".exdc"
        if command in (".inputs", ".outputs", ".clock"):
            ports = model.outputs if command == ".outputs" else model.inputs
            ports += [(name, source) for name in words if command != ".clock" or name not in dict(ports)]
        elif command in (".names", ".latch", ".subckt", ".conn"):
            model.body.append(last)
        elif command == ".gateinit":
            model.starts_at_one |= {word.removesuffix("=1") for word in words if word.endswith("=1")}
        elif command == ".end":
            model = None
        elif command in (".gate", ".mlatch", ".blackbox", ".search"):
            raise text.error(source, f"{command} needs cells from outside the file; write the design with .names")
        elif command not in (".model", ".exdc") and not command.startswith(_ANNOTATIONS):
            raise text.error(source, f"syntax error: unknown command {command[:40]}")
    return models


def _is_cell(statement: _Statement, models: dict[str, _Model]) -> bool:
    name = "".join(statement.words[:1])
    return statement.command == ".subckt" and name not in models and is_cell(name)


def _size(text: Text, models: dict[str, _Model], model: _Model, sizes: dict[str, int], path: tuple[str, ...]) -> int:
    """Returns how many words a model has once it is flattened."""
    if model.name not in sizes:
        total, path = 1, (*path, model.name)
        for statement in model.body:
            total += len(statement.words) + len(statement.rows)
            if statement.command == ".subckt" and not _is_cell(statement, models):
                if (name := "".join(statement.words[:1])) not in models:
                    advice = "; have Yosys run techmap first, or write JSON" * name.startswith("$")
                    raise text.error(statement.source, f"there is no model {name!r} in this file{advice}")
                if name in path or len(path) >= DEEPEST:
                    raise text.error(statement.source, f"{name} contains itself, or is over {DEEPEST} models deep")
                total += _size(text, models, models[name], sizes, path)
        sizes[model.name] = total
    return sizes[model.name]


def _instantiate(netlist: Netlist, models: dict[str, _Model], model: _Model, scope: str) -> None:
    """Adds an instance of a model to the netlist. The names of its nets end in `scope`, which has a space, as no name
    in the file does.
    """
    ones = _with_originals(model.starts_at_one, model)
    for number, statement in enumerate(model.body):
        source, nets = statement.source, [word + scope for word in statement.words]
        if _is_cell(statement, models):
            pins = {pin: net for pin, _, net in (word.partition("=") for word in statement.words[1:]) if net}
            scoped = {pin: net + scope for pin, net in pins.items()}
            add_cell(netlist, statement.words[0], scoped, pins.get("Q") in ones, source)
        elif statement.command == ".subckt":
            _connect(netlist, models, statement, scope, f" in {statement.words[0]} #{number}{scope}")
        elif len(nets) not in {".latch": (2, 3, 4, 5), ".conn": (2,)}.get(statement.command, (len(nets) or 1,)):
            raise netlist.text.error(source, f"syntax error: {statement.command} has the wrong number of fields")
        elif statement.command == ".latch":
            netlist.drive(nets[1], _register(netlist.text, statement, nets))
        else:
            function = GATES["BUF"] if statement.command == ".conn" else _cover(netlist.text, statement)
            netlist.drive(nets[-1], Gate(function, nets[:-1], source))
    for name, constant in _IMPLIED.items():
        netlist.drivers.setdefault(name + scope, Gate(GATES[constant], (), netlist.text.file))


def _with_originals(nets: set[str], model: _Model) -> set[str]:
    """Returns those nets and the nets that they are copies of, since `.gateinit` may call a register by any of its
    names.
    """
    copies = (each for each in model.body if each.command == ".conn" or [row for _, row in each.rows] == [["1", "1"]])
    originals = {each.words[1]: each.words[0] for each in (copies if nets else ()) if len(each.words) == 2}
    found = set[str]()
    for net in nets:
        while net not in found:
            found.add(net)
            net = originals.get(net, net)
    return found


def _connect(netlist: Netlist, models: dict[str, _Model], statement: _Statement, outer: str, inner: str) -> None:
    model = models[statement.words[0]]
    inputs, outputs = dict(model.inputs), dict(model.outputs)
    for formal, _, actual in (word.partition("=") for word in statement.words[1:]):
        if not actual or (formal not in inputs and formal not in outputs):
            raise netlist.text.error(statement.source, f"expected PORT=NET with a port of {model.name}, at {formal}")
        driven, driver = (formal + inner, actual + outer)[:: 1 if formal in inputs else -1]
        netlist.drive(driven, Gate(GATES["BUF"], [driver], statement.source))
    _instantiate(netlist, models, model, inner)


def _cover(text: Text, statement: _Statement) -> Function:
    width, cubes, values = len(statement.words) - 1, [], set()
    for source, (*parts, value) in statement.rows:
        if len(cube := "".join(parts)) != width or cube.strip("01-") or value not in ("0", "1"):
            raise text.error(source, f"syntax error: expected {width} of 0, 1 or -, and then 0 or 1")
        cubes.append(cube)
        values.add(value)
        if len(values) > 1:
            raise text.error(source, "a cover lists the rows that give 1 or those that give 0, and not both")
    return cover(cubes, "0" not in values)


def _register(text: Text, statement: _Statement, nets: list[str]) -> Register:
    words, source = statement.words, statement.source
    initial, kind = words[-1] if len(words) % 2 else "0", words[2] if len(words) > 3 else "re"
    if kind in ("ah", "al", "as"):
        raise text.error(source, "this latch is level-sensitive or asynchronous; only edge-triggered ones can run")
    if kind not in ("re", "fe") or initial not in ("0", "1", "2", "3"):
        raise text.error(source, "syntax error: expected .latch INPUT OUTPUT [re|fe CLOCK] [0|1|2|3]")
    clock = nets[3] if len(words) > 3 and words[3] != "NIL" else None
    return Register(nets[0], initial == "1", source, clock, kind == "fe")
