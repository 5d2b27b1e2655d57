"""The parts of Yosys's JSON that Lathe reads and writes."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from lathe.errors import InputError

Bit = int | Literal["0", "1", "x", "z"]
"""The number of a net, or a constant."""
Direction = Literal["input", "output", "inout"]
Attributes = dict[str, str | int]


class Wire(BaseModel):
    bits: list[Bit]
    """Its bits, the lowest first."""
    attributes: Attributes = {}
    hide_name: int = 0
    offset: int = 0
    upto: int = 0


class Port(BaseModel):
    direction: Direction
    bits: list[Bit]
    signed: int = 0


class Cell(BaseModel):
    type: str
    parameters: Attributes = {}
    attributes: Attributes = {}
    port_directions: dict[str, Direction] = {}
    connections: dict[str, list[Bit]] = {}

    def number(self, parameter: str) -> int:
        return number(self.parameters.get(parameter, 0))

    def has_pins(self, names: str) -> bool:
        """Whether it has just those pins, of one bit each."""
        return {name: len(bits) for name, bits in self.connections.items()} == dict.fromkeys(names, 1)

    def bits(self, direction: Direction) -> list[Bit]:
        return [
            b for port, bits in self.connections.items() if self.port_directions.get(port) == direction for b in bits
        ]


class Memory(BaseModel):
    width: int
    size: int
    start_offset: int = 0


class Module(BaseModel):
    attributes: Attributes = {}
    ports: dict[str, Port] = {}
    cells: dict[str, Cell] = {}
    memories: dict[str, Memory] = {}
    netnames: dict[str, Wire] = {}

    def has(self, attribute: str) -> bool:
        return number(self.attributes.get(attribute, 0)) != 0

    def labels(self) -> dict[Bit, str]:
        """A name for each net that the design names, the shortest if it has several."""
        labels = {}
        for name, wire in sorted(self.netnames.items(), key=lambda item: -len(item[0])):
            for place, bit in enumerate(() if wire.hide_name else wire.bits):
                index = wire.offset + (len(wire.bits) - 1 - place if wire.upto else place)
                labels[bit] = f"{plain(name)}[{index}]" if len(wire.bits) > 1 else plain(name)
        return labels

    def initial_values(self) -> dict[Bit, Bit]:
        values = dict[Bit, Bit]()
        for wire in self.netnames.values():
            initial = wire.attributes.get("init", "")
            digits = f"{initial:b}" if isinstance(initial, int) else initial
            pairs = zip(wire.bits, reversed(digits), strict=False)
            values |= {bit: "1" if digit == "1" else "0" for bit, digit in pairs if digit in "01"}
        return values


class Design(BaseModel):
    modules: dict[str, Module]

    @property
    def top(self) -> Module:
        return next(module for module in self.modules.values() if module.has("top") or len(self.modules) == 1)

    def write(self, path: Path) -> None:
        path.write_text(self.model_dump_json(), encoding="utf-8")


def read_design(path: Path) -> Design:
    try:
        return Design.model_validate_json(path.read_bytes().decode(errors="replace"))
    except ValidationError as error:
        raise InputError(f"Yosys wrote JSON that cannot be read: {error.errors()[0]['msg']}") from None


def number(value: str | int) -> int:
    """Reads an integer that Yosys wrote as binary text. An x or a z reads as 0."""
    return value if isinstance(value, int) else int("0" + "".join("1" if digit == "1" else "0" for digit in value), 2)


def plain(name: str) -> str:
    """Removes the backslash that Yosys keeps on a name that begins with a digit or a dollar."""
    return name.removeprefix("\\")
