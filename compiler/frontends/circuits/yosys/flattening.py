"""Has Yosys read a design, and gives its top module: flat, in word-level cells, and not yet optimized.

Nothing is optimized here, because Yosys settles conflicts, undriven nets and x silently when it optimizes.
"""

import re
import warnings
from collections.abc import Collection, Mapping
from dataclasses import replace

from pydantic import ValidationError

from lathe.compiler.frontends.circuits.options import DesignOptions
from lathe.compiler.frontends.circuits.text import Text
from lathe.compiler.frontends.circuits.yosys.memories import rightly_read
from lathe.compiler.frontends.circuits.yosys.modules import Cell, Design, Module, Wire, plain, read_design
from lathe.compiler.frontends.circuits.yosys.running import Yosys, YosysError
from lathe.compiler.strict_json import parse_json
from lathe.errors import InputError
from lathe.spelling import setting

_FLATTEN = [
    "proc -noopt",
    "setattr -unset keep_hierarchy",
    "setattr -mod -unset keep_hierarchy",
    "flatten -wb",
    "insbuf",
    "write_json {flat.json}",
]
"""`insbuf` makes each assignment a cell, so that two of them to one net can be told apart."""
_LIST_ROOTS = "log ROOTS; ls * * %M %d; log END"
"""The modules that no other uses."""
_DUMP = re.compile(r"^-- Verilog code after preprocessor --$.*?-- END OF DUMP --$", re.MULTILINE | re.DOTALL)
_WRAPPER = "lathe_wrapper"
_WORTH_A_WARNING = re.compile("out of bounds|Resizing cell port|Literal has a width|exceeds|does not have|Unable to")
MOST_WARNINGS = 5


def flat_verilog(yosys: Yosys, text: Text, options: DesignOptions, system: bool) -> tuple[str, Module]:
    """With the top's name. A file that is not Verilog may still be SystemVerilog, whose keywords are more."""
    (yosys.work / "design.v").write_bytes(text.content)
    failures = []
    for flags in ["-sv"] if system else ["", "-sv"]:
        try:
            return _flat_verilog(yosys, text, options, f"read_verilog -noblackbox {flags}")
        except YosysError as error:
            failures.append(error)
            if error.source is None:
                break
    if fixed := [name for name in options.params or () if _is_local(name, text, failures[-1])]:
        raise text.error(text.file, f"{fixed[0]} is a localparam, so it cannot be set; declare it as a parameter")
    raise _located(yosys, text, max(reversed(failures), key=lambda e: int((e.source or ":0").rpartition(":")[2])))


def _is_local(name: str, text: Text, error: YosysError) -> bool:
    """Yosys says only that some defparam is not constant."""
    declaration = rf"\blocalparam\b((?!\bparameter\b)[^;]){{0,4096}}?(?<![\w$]){re.escape(name)}\s*=(?!=)"
    return "defparam contains non-constant" in str(error) and bool(re.search(declaration.encode(), text.content))


def _flat_verilog(yosys: Yosys, text: Text, options: DesignOptions, read: str) -> tuple[str, Module]:
    top, module, log = _flattened(yosys, text, options, read, "-ppdump")
    found = dict.fromkeys(re.findall(r"^.*Warning: .*", _DUMP.sub("", log), re.MULTILINE))
    for line in [line for line in found if _WORTH_A_WARNING.search(line)][:MOST_WARNINGS]:
        warnings.warn(_renamed(yosys, text, line.replace("Warning: ", "", 1))[:300], stacklevel=1)
    source = "".join(_DUMP.findall(log))
    return top, rightly_read(module, source, text, lambda: _flattened(yosys, text, options, read, "-mem2reg")[1])


def _flattened(yosys: Yosys, text: Text, options: DesignOptions, read: str, flag: str) -> tuple[str, Module, str]:
    """With the top's name and the log. The `flag` also reaches the files that are found in the design's folder."""
    first = f"verilog_defaults -add {flag}; {read}"
    hierarchy = "hierarchy -libdir ." if yosys.folder else "hierarchy"
    if (top := options.top) is None:
        flatten = [] if options.params else [f"{hierarchy} -auto-top", *_FLATTEN]
        log = yosys.run([f"{first} {{design.v}}", _LIST_ROOTS, *flatten], library=False)
        top = _only(text, _roots(log))
        if options.params:
            return _flattened(yosys, text, replace(options, top=top), read, flag)
    else:
        (yosys.work / "wrapper.v").write_text(_wrapper(top, options.params or {}))
        commands = [
            f"{first} -defer {{design.v}}",
            _LIST_ROOTS,
            "read_verilog {wrapper.v}",
            f"{hierarchy} -top {_WRAPPER}",
        ]
        log = yosys.run([*commands, f"delete {_WRAPPER}", "hierarchy -auto-top", *_FLATTEN], library=False)
        if top not in _roots(log):  # Deferred modules have no cells yet, so each of them is a root.
            raise text.error(text.file, f"there is no module {top}; it has {_some(_roots(log)) or 'none'}")
    return top, _with_sources(yosys, text, read_design(yosys.work / "flat.json").top), log


def _roots(log: str) -> list[str]:
    listed = re.findall(r"\n  (\S+)", log.split("\nROOTS")[-1].split("\nEND")[0])
    return [plain(name.removeprefix("$abstract")) for name in listed]


def _wrapper(top: str, params: Mapping[str, int | str]) -> str:
    """An instance sets parameters with their signs and widths, and keeps the user's words out of the commands."""
    values = ", ".join(f".\\{name} ({_literal(value)})" for name, value in params.items())
    return f"module {_WRAPPER}; \\{top} {f'#({values})' if values else ''} top (); endmodule\n"


def _literal(value: int | str) -> str:
    if isinstance(value, str) or abs(value) < 2**31:
        return value if isinstance(value, str) else f"{value:d}"
    return f"{'-' * (value < 0)}{value.bit_length() + 1}'sh{abs(value):x}"


def flat_json(yosys: Yosys, text: Text, options: DesignOptions) -> tuple[str, Module]:
    try:
        design = Design.model_validate(parse_json(text.content))
    except InputError as error:
        line = re.search(r" at line (\d+),", str(error))
        raise text.error(f"{text.file}:{line[1]}" if line else text.file, str(error)) from None
    except ValidationError as error:
        place = ".".join(map(str, (problem := error.errors()[0])["loc"][:6]))
        raise text.error(text.file, f"not Yosys JSON: {place}: {problem['msg']}") from None
    modules = {plain(name): module for name, module in design.modules.items() if not module.has("blackbox")}
    used = {plain(cell.type) for module in modules.values() for cell in module.cells.values()}
    marked = [name for name, module in modules.items() if module.has("top")]
    top = options.top or _only(text, marked or [name for name in modules if name not in used])
    if top not in modules:
        raise text.error(text.file, f"there is no module {top}; it has {_some(modules)}")
    keys = (re.match(r'"([^"]*)"\s*:\s*\{', line) for line in text.lines)
    lines = dict(reversed([(key[1], number) for number, key in enumerate(keys, 1) if key]))
    for name, module in design.modules.items():
        module.attributes["top"] = int(plain(name) == top)
        for key, port in module.ports.items():
            module.netnames.setdefault(key, Wire(bits=port.bits))
        for key, each in _parts(module):
            each.attributes.setdefault("src", f"{text.file}:{lines.get(key, 1)}")
    design.write(yosys.work / "design.json")
    try:
        yosys.run(["read_json {design.json}", "hierarchy", *_FLATTEN], library=False)
    except YosysError as error:
        raise _located(yosys, text, error) from None
    flat = read_design(yosys.work / "flat.json").top
    for name, port in modules[top].ports.items():
        if name in flat.ports:
            flat.ports[name].signed = port.signed
    return top, _with_sources(yosys, text, flat)


def _only(text: Text, roots: list[str]) -> str:
    if len(roots) != 1:
        problem = f"it has several top modules; choose with {setting('top')} from {_some(roots)}"
        raise text.error(text.file, problem if roots else "it has no top module")
    return roots[0]


def _some(names: Collection[str]) -> str:
    return ", ".join(sorted(names)[:20]) + ", ..." * (len(names) > 20)


def _parts(module: Module) -> list[tuple[str, Cell | Wire]]:
    return [*module.cells.items(), *module.netnames.items()]


def _with_sources(yosys: Yosys, text: Text, module: Module) -> Module:
    """Leaves one `file:line` in each `src` that has any."""
    copy = yosys.path("design.v")
    for _, each in _parts(module):
        places = re.findall(r"([^|]+):([1-9][0-9]*)", str(each.attributes.pop("src", "")))
        if places:
            file, line = places[-1]
            each.attributes["src"] = f"{text.file if file == copy else file.removeprefix('./')}:{line}"
    return module


def _renamed(yosys: Yosys, text: Text, message: str) -> str:
    return re.sub(r"`\\?(\S*?)'", r"\1", message.replace(yosys.path("design.v"), text.file))


def _located(yosys: Yosys, text: Text, error: YosysError) -> InputError:
    source = _renamed(yosys, text, error.source or "")
    if unknown := re.match(
        r"Can't find object for defparam `(.*)`|.* does not have a parameter named '(.*)'", str(error)
    ):
        return text.error(text.file, f"a module has no parameter {unknown[1] or unknown[2]}")
    if "unexpected end of file" in str(error):
        source = f"{text.file}:{len(text.lines)}"
    known = source and "wrapper.v" not in source and not source.endswith(":0")
    return text.error(source if known else text.file, _renamed(yosys, text, str(error)))
