"""The encrypted inputs and outputs of a program, apart from the operations between them."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from lathe.compiler.graph.arithmetic import first_outside
from lathe.compiler.graph.arrays import element_name
from lathe.compiler.program.port import Port
from lathe.compiler.program.reuse import Reuse
from lathe.compiler.program.secrets import RING, AnySecret, kind_of, part_of
from lathe.compiler.storage import Record
from lathe.errors import require
from lathe.optimizer.parameters import Parameters


class ProgramPorts(Record):
    inputs: dict[str, Port]
    input_secrets: dict[str, AnySecret]
    outputs: dict[str, Port]
    output_secrets: dict[str, AnySecret]
    public_key: bool = False
    """Whether the inputs may be encrypted under a public key."""
    reuse: Reuse | None = None

    @property
    def takes_inputs_apart(self) -> bool:
        """Whether some inputs may be encrypted without the others."""
        return self.public_key or self.reuse is not None

    def without(self, names: Collection[str]) -> "ProgramPorts":
        fields = ("inputs", "input_secrets", "outputs", "output_secrets")
        kept = {
            field: {name: each for name, each in getattr(self, field).items() if name not in names} for field in fields
        }
        return self.model_copy(update=kept)

    def sent_words(self, name: str, sets: Sequence[Parameters]) -> int:
        """Counts the words of an input under the secret key, where a seed stands for the masks."""
        port, p = self.inputs[name], sets[part_of(self.input_secrets[name])]
        padded = -(-port.rows // p.polynomial_size) * p.polynomial_size
        ggsw = (p.glwe_dimension + 1) * p.cbs_level * p.polynomial_size
        words = {"lwe": port.rows, "glwe": padded, "packed-ggsw": padded * p.cbs_level, "ggsw": port.rows * ggsw}
        return words[port.form]

    def check(self, secrets: Collection[str], ring_size: int) -> None:
        """Refuses ports that cannot be encrypted or decrypted with those secrets. A graph checks its own."""
        for ports, named in ((self.inputs, self.input_secrets), (self.outputs, self.output_secrets)):
            require(ports.keys() == named.keys(), "an input or an output does not say which secret key it is under")
            for name, port in ports.items():
                require(
                    named[name] in secrets and port.in_slots == (named[name] == RING),
                    f"{name} is under a secret key that the program does not have",
                )
                require(
                    all(ring_size % len(block) == 0 for block in port.blocks),
                    "a packed vector has more slots than the ring",
                )
        for name, port in self.inputs.items():
            if not port.in_slots and (port.packing or self.public_key):
                require(
                    kind_of(self.input_secrets[name]) == "large",
                    f"input {name} is sent in polynomials, so it must be under a GLWE key",
                )
        for name, port in self.outputs.items():
            require(port.in_slots or port.decodable, f"output {name} has an encoding that cannot be decoded")
        under = {*self.input_secrets.values(), *self.output_secrets.values()}
        require(
            not self.reuse or under == {"large" if self.reuse.noise else RING},
            "the inputs and outputs of a reusable program must be under one secret key",
        )


def misfit(own: Port, port: Port, advice: str = "") -> str | None:
    """Says why the values of one port cannot stand at another, whatever their layout."""
    if own.shape != port.shape:
        return f"it has the shape {own.shape}, not {port.shape}"
    if not port.low <= own.low <= own.high <= port.high:
        return f"its range {own.low}..{own.high} is not within {port.low}..{port.high}{advice}"
    if port.lows or port.highs:
        ends = [np.broadcast_to(end, port.shape) for end in (*own.declared.bounds, *port.declared.bounds)]
        if found := first_outside(ends[0], *ends[2:]) or first_outside(ends[1], *ends[2:]):
            place, value, low, high = found
            return f"its {element_name('element ', port.shape, place)} can be {value}, outside {low}..{high}{advice}"
    return None


def other_layout(own: Port, port: Port) -> str | None:
    """Says how the ciphertexts of one port differ from those of another."""
    if own.form != port.form:
        return f"it is sent as {own.form}, not {port.form}"
    if own.layout != port.layout:
        return f"it has {_digits(own)}, not {_digits(port)}"
    for found, wanted in zip(own.encodings, port.encodings, strict=True):
        if found != wanted:
            return f"it is encoded in steps of {found.scale}/{found.modulus}, not {wanted.scale}/{wanted.modulus}"
    if own.packing != port.packing:
        return "its digits are packed for a program that reads them in another order"
    slots: list[list[Any]] = [
        [len(each.blocks), each.bits, each.bits and each.low < 0, each.holders, *each.blocks] for each in (own, port)
    ]
    return None if all(map(np.array_equal, *slots)) else "its elements are in different slots"


def _digits(port: Port) -> str:
    kind = "residues in digits" if port.layout.moduli else "digits"
    return f"{kind} {list(port.layout.radices)} counted from {port.layout.offset}"
