"""Works around the ways in which the classic reader misreads some bits of an array's word, as in `ram[at][3:0]`.

| The array is kept | A read of some bits is wrong | A write of some bits is wrong |
|---|---|---|
| As a memory | If the word's range ascends | Also if a signed value needs extending |
| As registers, which `-mem2reg` forces | At a variable address, unless the word's range descends to 0 | Never |
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from lathe.compiler.frontends.circuits.yosys.modules import Module, Wire, plain
from lathe.compiler.frontends.circuits.yosys.running import YosysError

_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|/\*.*?\*/|\\\S+|[\w$]+|\S', re.DOTALL)


class _Use(NamedTuple):
    name: str
    indices: int
    written: bool


def rightly_read(module: Module, source: str, as_registers: Callable[[], Module]) -> Module:
    """Returns the module, or the same design read with arrays as registers where only that is right. `source` is the
    preprocessed Verilog.
    """
    memories = set(map(_own_name, module.memories))
    selects = _selects(source, memories | {name for name, _ in _words(module)})
    registers = as_registers() if any(use.name in memories for use in selects) else module
    ascending = {name for name, word in _words(registers) if word.upto}
    forced = any(use.name in memories and (use.written or use.name in ascending) for use in selects)
    read = {use.name for use in selects if not use.written}
    addressed = set(re.findall(r"\$mem2reg_rd\$\\(?:[^$\n]*\.)?([^$\n]+)", "\n".join(registers.netnames)))
    for name, word in _words(registers):
        if name in read & addressed and (word.upto or (word.offset and (forced or name not in memories))):
            advice = f"declare its words as [{len(word.bits) - 1}:0], or copy the word to a wire and select from that"
            place = str(word.attributes.get("src", "")) or None
            raise YosysError(f"Yosys would read the wrong bits of a word of {name}; {advice}", place)
    if not forced:
        return module
    for name, word in _words(registers):
        if name in memories:
            word.attributes["init"] = str(word.attributes.get("init", "")).replace("x", "0").zfill(len(word.bits))
    return registers


def _own_name(name: str) -> str:
    return plain(name).rpartition(".")[2]


def _words(module: Module) -> Iterator[tuple[str, Wire]]:
    """Yields the array's name and the wire of each word of an array that is kept as registers."""
    for name, wire in module.netnames.items():
        if not wire.hide_name and name.endswith("]"):
            yield _own_name(name).partition("[")[0], wire


def _selects(source: str, arrays: set[str]) -> list[_Use]:
    """The uses of those arrays that have more indices than their declarations.

    >>> _selects("reg [3:0] m [0:1]; always @* if (m[i][0] <= 1) m[m[0]][2:1] = 0;", {"m"})
    [_Use(name='m', indices=2, written=False), _Use(name='m', indices=2, written=True)]
    """
    uses = defaultdict[str, list[_Use]](list)
    for use in _uses(source, arrays) if arrays else ():
        uses[use.name].append(use)
    least = {name: min(use.indices for use in found) for name, found in uses.items()}
    return [use for name, found in uses.items() for use in found if use.indices > least[name]]


def _uses(source: str, arrays: set[str]) -> Iterator[_Use]:
    """Yields the indexed uses of those arrays. One is a write if it comes before the first = or <= of its statement,
    outside all brackets.
    """
    tokens = [token for token in _TOKEN.findall(source) if not token.startswith(("/*", '"'))]
    opened, assigned = list[tuple[str, int]](), False
    name, indices = "", 0
    for token in tokens:
        if token in "([{":
            opened.append((name, indices + 1) if token == "[" else ("", 0))
            name, indices = "", 0
            continue
        if indices and name in arrays:
            yield _Use(name, indices, token in "<=" and not opened and not assigned)
        name, indices = opened.pop() if token in ")]}" and opened else (_own_name(token), 0)
        if not opened and token in ("=", ";"):
            assigned = token == "="
