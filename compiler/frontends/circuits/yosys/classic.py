"""Reads Verilog with `read_verilog`, the classic reader, which every Yosys has. It knows a part of SystemVerilog."""

import re
from dataclasses import replace

from lathe.compiler.frontends.circuits.options import DesignOptions
from lathe.compiler.frontends.circuits.sources import Sources
from lathe.compiler.frontends.circuits.text import Text
from lathe.compiler.frontends.circuits.yosys.flat_modules import (
    FLATTEN,
    WRAPPER,
    only_top,
    some,
    warn_of,
    with_sources,
    wrapper,
)
from lathe.compiler.frontends.circuits.yosys.memories import rightly_read
from lathe.compiler.frontends.circuits.yosys.modules import Module, plain, read_design
from lathe.compiler.frontends.circuits.yosys.running import Yosys, YosysError

_LIST_ROOTS = "log ROOTS; ls * * %M %d; log END"
"""The commands that list the modules which no other uses."""
_DUMP = re.compile(r"^-- Verilog code after preprocessor --$.*?-- END OF DUMP --$", re.MULTILINE | re.DOTALL)
_GUESSED = re.compile(r"^(.+:\d+)[-.\d]*: Warning: (Identifier .* is implicitly declared)", re.MULTILINE)


def read_classic(yosys: Yosys, sources: Sources, options: DesignOptions) -> tuple[str, Module]:
    """Returns the name of the top, and its flat module. A file that is not Verilog is tried as SystemVerilog."""
    text, failures = sources.text, []
    for flags in ["-sv"] if sources.system else ["", "-sv"]:
        try:
            return _read(yosys, sources, options, f"read_verilog -noblackbox {flags}")
        except YosysError as error:
            failures.append(error)
            if error.source is None:
                break
    if fixed := [name for name in options.params or () if _is_local(name, text, failures[-1])]:
        raise text.error(text.file, f"{fixed[0]} is a localparam, so it cannot be set; declare it as a parameter")
    raise max(reversed(failures), key=lambda error: error.line)


def _is_local(name: str, text: Text, error: YosysError) -> bool:
    """Whether the error comes from setting the localparam `name`.

    Yosys says only that some defparam is not constant.
    """
    declaration = rf"\blocalparam\b((?!\bparameter\b)[^;]){{0,4096}}?(?<![\w$]){re.escape(name)}\s*=(?!=)"
    return "defparam contains non-constant" in str(error) and bool(re.search(declaration.encode(), text.content))


def _read(yosys: Yosys, sources: Sources, options: DesignOptions, read: str) -> tuple[str, Module]:
    top, module, log = _flattened(yosys, sources, options, read, "-ppdump")
    source, log = "".join(_DUMP.findall(log)), _DUMP.sub("", log)
    if "-sv" in read and (guessed := _GUESSED.search(log)):  # It takes an imported name or a member for a new wire.
        raise YosysError(guessed[2], guessed[1])
    module = rightly_read(module, source, lambda: _flattened(yosys, sources, options, read, "-mem2reg")[1])
    warn_of(yosys, sources.text, log)
    return top, module


def _flattened(yosys: Yosys, sources: Sources, options: DesignOptions, read: str, flag: str) -> tuple[str, Module, str]:
    """Reads and flattens the design, and returns the top's name, its module and the log.

    The `flag` also reaches the files that are found in the design's folder.
    """
    text, folders = sources.text, [*sources.include_dirs, *sources.library_dirs]
    if odd := [folder for folder in folders if not re.fullmatch(r"[\w./+@-]+", folder)]:
        raise YosysError(f"this Yosys cannot search the folder {odd[0]!r}; give it a name without spaces or signs")
    first = " ".join([f"verilog_defaults -add {flag}", *(f"-I./{folder}" for folder in sources.include_dirs)])
    first += f"; {read}"
    hierarchy = " ".join(["hierarchy -libdir .", *(f"-libdir ./{folder}" for folder in sources.library_dirs)])
    if (top := options.top) is None:
        flatten = [] if options.params else [f"{hierarchy} -auto-top", *FLATTEN]
        log = yosys.run([f"{first} {{prelude.v}} {{design.v}}", _LIST_ROOTS, *flatten], library=False)
        top = only_top(text, _roots(log))
        if options.params:
            return _flattened(yosys, sources, replace(options, top=top), read, flag)
    else:
        (yosys.work / "wrapper.v").write_text(wrapper(top, options.params or {}))
        commands = [
            f"{first} -defer {{prelude.v}} {{design.v}}",
            _LIST_ROOTS,
            "read_verilog {wrapper.v}",
            f"{hierarchy} -top {WRAPPER}",
        ]
        log = yosys.run([*commands, f"delete {WRAPPER}", "hierarchy -auto-top", *FLATTEN], library=False)
        if top not in _roots(log):  # Deferred modules have no cells yet, so each of them is a root.
            raise text.error(text.file, f"there is no module {top}; it has {some(_roots(log)) or 'none'}")
    return top, with_sources(yosys, text, read_design(yosys.work / "flat.json").top), log


def _roots(log: str) -> list[str]:
    listed = re.findall(r"\n  (\S+)", log.split("\nROOTS")[-1].split("\nEND")[0])
    return [plain(name.removeprefix("$abstract")) for name in listed]
