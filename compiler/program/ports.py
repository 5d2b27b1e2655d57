"""The encrypted inputs and outputs of a program, apart from the operations between them."""

from collections.abc import Collection, Sequence
from typing import Self

from pydantic import NonNegativeFloat, model_validator

from lathe.compiler.program.port import Port
from lathe.compiler.program.secrets import RING, AnySecret, kind_of, part_of
from lathe.compiler.storage import Record
from lathe.errors import require
from lathe.optimizer.parameters import Parameters

REUSED_SOURCES = ("large_input", "public_input", "bootstrap_key", "bootstrap_rounding", "bootstrap_fft")


class Reuse(Record):
    """Says that a graph's inputs may be results, of its own or of the graphs that it was compiled with."""

    noise: dict[str, NonNegativeFloat]
    """The weight of each noise source in an input, at most."""
    selects: bool
    """Whether any of those graphs has circuit bootstraps. They all have the same keys."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(set(self.noise) <= set(REUSED_SOURCES), "an input has a kind of noise that cannot be reused")
        require(self.noise.get("large_input", 0) >= 1, "its inputs must admit fresh encryptions")
        return self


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

    @property
    def public_secrets(self) -> list[str]:
        """The secrets that have a public key."""
        return sorted(set(self.input_secrets.values())) if self.public_key else []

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
            require(ports.keys() == named.keys(), "each port needs a secret")
            for name, port in ports.items():
                require(named[name] in secrets and port.in_slots == (named[name] == RING), f"{name} has a wrong key")
                require(all(ring_size % len(block) == 0 for block in port.blocks), "a vector does not fit the ring")
        for name, port in self.inputs.items():
            if not port.in_slots and (port.packing or self.public_key):
                require(kind_of(self.input_secrets[name]) == "large", f"input {name} must be under a large secret")
        for name, port in self.outputs.items():
            require(port.in_slots or port.decodable, f"output {name} cannot be decoded")
        under = {*self.input_secrets.values(), *self.output_secrets.values()}
        require(not self.reuse or under == {"large"}, "a reusable program has its ports under its one large key")
