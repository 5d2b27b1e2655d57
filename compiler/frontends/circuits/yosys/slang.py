"""Reads SystemVerilog with `read_slang`, which knows the whole language.

It loses the signs and the order of ports, and ignores a value for a parameter that the top lacks. So a second pass
checks the design within an instance that sets those parameters, and asks for the sign of each port there.
"""

import re

from lathe.compiler.frontends.circuits.options import DesignOptions
from lathe.compiler.frontends.circuits.sources import Sources
from lathe.compiler.frontends.circuits.yosys.flat_modules import (
    FLATTEN,
    WRAPPER,
    literal,
    only_top,
    warn_of,
    with_sources,
    wrapper,
)
from lathe.compiler.frontends.circuits.yosys.modules import Cell, Module, plain, read_design
from lathe.compiler.frontends.circuits.yosys.running import Yosys

_OPTIONS = (
    "--single-unit",
    "--libraries-inherit-macros",
    "--allow-use-before-declare",
    "--relax-enum-conversions",
    "--ignore-assertions",
    "--ignore-timing",
    "--no-proc",
    "--unroll-limit=1000000",
    "--timescale=1ns/1ps",
)
_SIGN = """
module lathe_sign #(parameter type T = logic, parameter int PORT = 0);
  if ($dimensions(T) > 0 && $unpacked_dimensions(T) == 0) begin : integral
    if (T'(-1) < 0) begin : negative
      $warning("lathe: port %0d is signed", PORT);
    end
  end
endmodule
"""


def read_slang(yosys: Yosys, sources: Sources, options: DesignOptions) -> tuple[str, Module]:
    """Returns the name of the top, and its flat module."""
    text, params = sources.text, options.params or {}
    settings = [word for name, value in params.items() for word in ("-G", f"{name}={literal(value)}")]
    log = _run(yosys, sources, options.top, settings, ["bmuxmap", "demuxmap", *FLATTEN])
    units = re.search(r"^Top level design units:\n((?: {4}.*\n)*)", log, re.MULTILINE)
    top = only_top(text, units[1].split() if units else [])
    warn_of(yosys, text, log)
    module = read_design(yosys.work / "flat.json").top
    module.ports = dict(sorted(module.ports.items(), key=lambda item: _declared_at(module, item[0])))
    _restore_signs(yosys, sources, wrapper(top, params), module)
    _split_buffers(module)
    _inherit_sources(with_sources(yosys, text, module))
    return top, module


def _run(yosys: Yosys, sources: Sources, top: str | None, more: list[str], commands: list[str]) -> str:
    """Gives the reader its arguments in a file, so that no command holds a word of the user's."""
    words = [*_OPTIONS, "-Y", ".v", "-Y", ".sv", *(["--top", top] if top else [])]
    words += [word for folder in (".", *sources.include_dirs) for word in ("-I", yosys.canonical(folder))]
    words += [word for folder in (".", *sources.library_dirs) for word in ("-y", yosys.canonical(folder))]
    words += [_own(yosys, "prelude.v"), _own(yosys, "design.v"), *more]
    quoted = (re.sub(r"([^\w./=-])", r"\\\1", word) for word in words)
    (yosys.work / "slang.f").write_text("\n".join(quoted), encoding="utf-8")
    pattern = re.sub(r"[\s;#]", "?", _own(yosys, "slang.f"))  # It takes no quotes, but it does take wildcards.
    return yosys.run([f"read_slang -j 1 -f {pattern}", *commands], library=False)


def _own(yosys: Yosys, name: str) -> str:
    return yosys.canonical(yosys.path(name))


def _declared_at(module: Module, port: str) -> tuple[int, int]:
    place = re.search(r":(\d+)\.(\d+)", str(module.netnames[port].attributes.get("src", "")))
    return (int(place[1]), int(place[2])) if place else (0, 0)


def _restore_signs(yosys: Yosys, sources: Sources, instance: str, module: Module) -> None:
    probes = [
        f"bind {WRAPPER}.top lathe_sign #(type(\\{plain(name)} ), {number}) lathe_sign_{number} ();\n"
        for number, name in enumerate(module.ports)
    ]
    (yosys.work / "wrapper.v").write_text("".join([instance, _SIGN, *probes]), encoding="utf-8")
    log = _run(yosys, sources, WRAPPER, [_own(yosys, "wrapper.v"), "--ast-compilation-only"], [])
    signed = set(map(int, re.findall(r"lathe: port (\d+) is signed", log)))
    for number, port in enumerate(module.ports.values()):
        port.signed = int(number in signed)


def _inherit_sources(module: Module) -> None:
    """Slang gives no line for what a macro wrote. Such a cell takes that of the nearest cell or wire that it feeds."""
    cells = module.cells.values()
    drivers = {bit: cell for cell in cells if "src" not in cell.attributes for bit in cell.bits("output")}
    readers = [(each.attributes, each.bits("input")) for each in cells]
    readers += [(each.attributes, each.bits) for each in module.netnames.values()]
    known = [(attributes["src"], bits) for attributes, bits in readers if "src" in attributes]
    for source, bits in known:  # It grows by each cell that is reached.
        for cell in (drivers.pop(bit) for bit in bits if bit in drivers):
            if "src" not in cell.attributes:
                known.append((source, cell.bits("input")))
                if cell.type != "$_BUF_":  # Screening finds an assignment's own line.
                    cell.attributes["src"] = source


def _split_buffers(module: Module) -> None:
    """Makes each assignment one cell for each bit, as the other reader's are."""
    for name, cell in list(module.cells.items()):
        if cell.type == "$buf":
            del module.cells[name]
            for place, (a, y) in enumerate(zip(cell.connections["A"], cell.connections["Y"], strict=True)):
                module.cells[f"{name}[{place}]"] = Cell(
                    type="$_BUF_",
                    attributes=cell.attributes,
                    port_directions=cell.port_directions,
                    connections={"A": [a], "Y": [y]},
                )
