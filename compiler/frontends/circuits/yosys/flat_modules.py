"""What Yosys's readers share. Each gives a design's top module: flat, in word-level cells, and not yet optimized.

Nothing is optimized, because Yosys settles conflicts, undriven nets and x silently when it optimizes.
"""

import re
import warnings
from collections.abc import Collection, Mapping

from lathe.compiler.frontends.circuits.text import Text
from lathe.compiler.frontends.circuits.yosys.modules import Cell, Module, Wire
from lathe.compiler.frontends.circuits.yosys.running import Yosys, YosysError
from lathe.errors import InputError
from lathe.spelling import setting

FLATTEN = [
    "proc -noopt",
    "setattr -unset keep_hierarchy",
    "setattr -mod -unset keep_hierarchy",
    "flatten -wb",
    "insbuf",
    "write_json {flat.json}",
]
"""The commands that flatten a design and write it. `insbuf` makes each assignment a cell, so that two of them to one
net can be told apart.
"""
WRAPPER = "lathe_wrapper"
_WORTH_A_WARNING = re.compile(
    "out of bounds|Resizing cell port|Literal has a width|exceeds|does not have|Unable to"
    "|cannot refer to element|cannot select range|too large for|implicit conversion of port"
)
_NO_PARAMETER = (
    r"Can't find object for defparam `(.*)`|.* does not have a parameter named '(.*)'|parameter '(.*)' does not exist"
)
MOST_WARNINGS = 5


def warn_of(yosys: Yosys, text: Text, log: str) -> None:
    """Passes on those of Yosys's warnings that suggest a mistake in the design."""
    found = dict.fromkeys(re.findall(r"^.*Warning: .*", log, re.MULTILINE))
    for line in [line for line in found if _WORTH_A_WARNING.search(line)][:MOST_WARNINGS]:
        warnings.warn(_renamed(yosys, text, line.replace("Warning: ", "", 1))[:300], stacklevel=1)


def wrapper(top: str, params: Mapping[str, int | str]) -> str:
    """Returns a Verilog module that instantiates the top.

    An instance sets parameters with their signs and widths, and keeps the user's words out of the commands.
    """
    values = ", ".join(f".\\{name} ({literal(value)})" for name, value in params.items())
    return f"module {WRAPPER}; \\{top} {f'#({values})' if values else ''} top (); endmodule\n"


def literal(value: int | str) -> str:
    if isinstance(value, str) or abs(value) < 2**31:
        return value if isinstance(value, str) else f"{value:d}"
    return f"{'-' * (value < 0)}{value.bit_length() + 1}'sh{abs(value):x}"


def only_top(text: Text, roots: list[str]) -> str:
    if len(roots) != 1:
        problem = f"it has several top modules; choose with {setting('top')} from {some(roots)}"
        raise text.error(text.file, problem if roots else "it has no top module")
    return roots[0]


def some(names: Collection[str]) -> str:
    return ", ".join(sorted(names)[:20]) + ", ..." * (len(names) > 20)


def parts(module: Module) -> list[tuple[str, Cell | Wire]]:
    return [*module.cells.items(), *module.netnames.items()]


def with_sources(yosys: Yosys, text: Text, module: Module) -> Module:
    """Cuts each `src` attribute of the module down to one `file:line`, or removes it if it has none."""
    for _, each in parts(module):
        if places := re.findall(r"([^|]+):([1-9][0-9]*)", str(each.attributes.pop("src", ""))):
            each.attributes["src"] = f"{_file_named(yosys, text, places[-1][0])}:{places[-1][1]}"
    return module


def _file_named(yosys: Yosys, text: Text, path: str) -> str:
    """Returns the user's name for a file that Yosys reached by that path."""
    return text.file if path.endswith(f"{yosys.work.name}/design.v") else yosys.relative(path)


def _renamed(yosys: Yosys, text: Text, message: str) -> str:
    message = re.sub(r"^.+?(?=:\d+: )", lambda file: _file_named(yosys, text, file[0]), message)
    return re.sub(r"`\\?(\S*?)'", r"\1", message.replace(yosys.path("design.v"), text.file))


def located(yosys: Yosys, text: Text, error: YosysError) -> InputError:
    """Turns an error of either reader into one for users, which points at a line."""
    message, file = _renamed(yosys, text, str(error)), (error.source or "").rpartition(":")[0]
    source = f"{_file_named(yosys, text, file)}:{error.line}"
    if unknown := re.match(_NO_PARAMETER, str(error)):
        return text.error(text.file, f"a module has no parameter {next(filter(None, unknown.groups()))}")
    if unknown := re.match(r"'(.*)' is not a valid top-level module", message):
        return text.error(text.file, f"there is no module {unknown[1]}, or it has a parameter without a value")
    if re.match(r"Can't open include file|'.*': No such file", message):
        message += f"; give its folder in {setting('include_dirs')}"
    if re.match("unknown (module|package|class or package|interface)", message):
        message += f"; give its file in {setting('files')}"
    if "unexpected end of file" in message and not text.others:
        source = f"{text.file}:{len(text.lines)}"
    known = not source.endswith(":0") and not re.search(r"/(wrapper|prelude)\.v:", source)
    return text.error(source if known else text.file, message)
