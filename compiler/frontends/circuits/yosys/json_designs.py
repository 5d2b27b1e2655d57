"""Reads the JSON that Yosys writes, and has Yosys flatten it."""

import re

from pydantic import ValidationError

from lathe.compiler.frontends.circuits.options import DesignOptions
from lathe.compiler.frontends.circuits.text import Text
from lathe.compiler.frontends.circuits.yosys.flat_modules import FLATTEN, located, only_top, parts, some, with_sources
from lathe.compiler.frontends.circuits.yosys.modules import Design, Module, Wire, plain, read_design
from lathe.compiler.frontends.circuits.yosys.running import Yosys, YosysError
from lathe.compiler.strict_json import parse_json
from lathe.errors import InputError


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
    top = options.top or only_top(text, marked or [name for name in modules if name not in used])
    if top not in modules:
        raise text.error(text.file, f"there is no module {top}; it has {some(modules)}")
    keys = (re.match(r'"([^"]*)"\s*:\s*\{', line) for line in text.lines)
    lines = dict(reversed([(key[1], number) for number, key in enumerate(keys, 1) if key]))
    for name, module in design.modules.items():
        module.attributes["top"] = int(plain(name) == top)
        for key, port in module.ports.items():
            module.netnames.setdefault(key, Wire(bits=port.bits))
        for key, each in parts(module):
            each.attributes.setdefault("src", f"{text.file}:{lines.get(key, 1)}")
    design.write(yosys.work / "design.json")
    try:
        yosys.run(["read_json {design.json}", "hierarchy", *FLATTEN], library=False)
    except YosysError as error:
        raise located(yosys, text, error) from None
    flat = read_design(yosys.work / "flat.json").top
    for name, port in modules[top].ports.items():
        if name in flat.ports:
            flat.ports[name].signed = port.signed
    return top, with_sources(yosys, text, flat)
