"""What Yosys's word-level cells compute, on exact integers. Each result is right modulo 2 to the width of its port."""

from collections.abc import Callable, Sequence

from lathe.compiler.frontends.circuits.plain_graphs import Value, Writer, array
from lathe.compiler.frontends.circuits.yosys.modules import Bit, Cell
from lathe.compiler.graph import Table

Read = Callable[[Sequence[Bit], bool], Value]
"""Gives the integer that bits spell, in two's complement or not."""

_SAME = {"$add": "add", "$sub": "sub", "$mul": "mul", "$and": "and", "$or": "or", "$xor": "xor", "$neg": "neg"}
_SAME |= {"$not": "invert", "$eqx": "eq", "$nex": "ne"} | {f"${op}": op for op in ("lt", "le", "gt", "ge", "eq", "ne")}
_SHIFTS = ("$shl", "$sshl", "$shr", "$sshr", "$shift")
ARITHMETIC = (
    "$add",
    "$sub",
    "$mul",
    "$neg",
    "$div",
    "$mod",
    "$lt",
    "$le",
    "$gt",
    "$ge",
    "$mem_v2",
    "$memrd",
    "$memrd_v2",
)
WIDEST_SHIFT, LARGEST_TABLE = 256, 2**16


class NoWordsError(Exception):
    """The design has something that only gates can express."""


def cell_value(write: Writer, cell: Cell, read: Read) -> Value:
    kind, pins = cell.type, cell.connections
    if kind in ("$mux", "$pmux"):
        return _choice(write, cell, read)
    if kind == "$mem_v2":
        return _rom(write, cell, read)
    if kind in _SHIFTS:
        return _shifted(write, cell, read)
    ports = [port for port in "AB" if port in pins]
    signed = all(cell.number(f"{port}_SIGNED") for port in ports)
    if kind.startswith(("$reduce_", "$logic_")):
        return _truth(write, cell, [read(pins[port], False) for port in ports])
    operands = [read(pins[port], signed) for port in ports]
    if kind in _SAME:
        return write(_SAME[kind], *operands)
    if kind == "$xnor":
        return write("invert", write("xor", *operands))
    if kind == "$pos":
        return operands[0]
    if kind in ("$div", "$mod"):
        return _divided(write, kind == "$div", signed, *operands)
    raise NoWordsError


def _choice(write: Writer, cell: Cell, read: Read) -> Value:
    """Returns the value of a multiplexer. Where several cases hold at once, Yosys gives the OR of their values."""
    pins, width = cell.connections, cell.number("WIDTH")
    selects, default = [read([bit], False) for bit in pins["S"]], read(pins["A"], False)
    cases = [read(pins["B"][index * width :][:width], False) for index in range(len(selects))]
    if len(cases) == 1:
        return write("where", selects[0], cases[0], default)
    chosen: Value = 0
    for select, case in zip(selects, cases, strict=True):
        chosen = write("or", chosen, write("where", select, case, 0))
    return write("where", write("any", write("gather", *selects, indices=list(range(len(selects))))), chosen, default)


def _rom(write: Writer, cell: Cell, read: Read) -> Value:
    """Returns what a ROM's read ports give, side by side in one integer. As in Yosys's gates, an address loses the bits
    that no entry needs.
    """
    size, width, bits = cell.number("SIZE"), cell.number("WIDTH"), cell.number("ABITS")
    unusual = ("WR_PORTS", "OFFSET", "RD_CLK_ENABLE", "RD_WIDE_CONTINUATION")
    if size > LARGEST_TABLE or any(map(cell.number, unusual)):
        raise NoWordsError
    content, needed, name = cell.number("INIT"), (size - 1).bit_length(), f"rom {len(write.tables)}"
    entries = [content >> index * width & (1 << width) - 1 if index < size else 0 for index in range(1 << needed)]
    table = Table(values=array(entries))
    name = next((known for known, each in write.tables.items() if each == table), name)
    write.tables[name] = table
    total: Value = 0
    for port in range(cell.number("RD_PORTS")):
        address = read(cell.connections["RD_ADDR"][port * bits :][:bits][:needed], False)
        total = write("add", total, write("mul", write("lookup", address, table=name), 1 << port * width))
    return total


def _shifted(write: Writer, cell: Cell, read: Read) -> Value:
    pins, signed = cell.connections, bool(cell.number("A_SIGNED"))
    width = max(len(pins["A"]), len(pins["Y"]))
    if width > WIDEST_SHIFT:
        raise NoWordsError
    value, count = read(pins["A"], signed), read(pins["B"], cell.type == "$shift" and bool(cell.number("B_SIGNED")))
    if signed and cell.type in ("$shr", "$shift"):
        value = write("mod", value, 1 << width)
    if cell.type == "$shift" and cell.number("B_SIGNED"):  # A negative count shifts left.
        value, count, width = write("mul", value, 1 << width), write("max", write("add", count, width), 0), 2 * width
    return write("lshift" if cell.type in ("$shl", "$sshl") else "rshift", value, write("min", count, width))


def _truth(write: Writer, cell: Cell, operands: list[Value]) -> Value:
    operation, width = cell.type.partition("_")[2], len(cell.connections["A"])
    if cell.type.startswith("$logic_") and operation != "not":
        return write(operation, *(write("ne", each, 0) for each in operands))
    if operation in ("xor", "xnor"):
        bits = write("mod", write("rshift", operands[0], write("constant", value=list(range(width)))), 2)
        return write("mod", write("add", write("sum", bits), int(operation == "xnor")), 2)
    return write(
        "ne" if operation in ("or", "bool") else "eq", operands[0], (1 << width) - 1 if operation == "and" else 0
    )


def _divided(write: Writer, quotient: bool, signed: bool, a: Value, b: Value) -> Value:
    """Returns a quotient or a remainder, rounding toward zero. For a divisor of zero, Yosys's gates give a magnitude of
    all ones, and leave the dividend as the remainder.
    """
    size, divisor = (write("abs", each) if signed else each for each in (a, b))
    if quotient:
        result = write("where", write("eq", b, 0), -1, write("floordiv", size, divisor))
    else:
        result = write("mod", size, divisor)
    if not signed:
        return result
    negative = write("ne", write("lt", a, 0), write("lt", b, 0)) if quotient else write("lt", a, 0)
    return write("where", negative, write("neg", result), result)
