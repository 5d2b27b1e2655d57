"""The Rust kernels. Ciphertexts go in as rows of 64-bit words, and come out as one flat array of them."""

from collections.abc import Sequence
from typing import Any, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

Words: TypeAlias = NDArray[np.uint64]
Indices: TypeAlias = NDArray[np.uint32]
Rounding: TypeAlias = tuple[int, bool, int, int, int]  # boxes, centered, extension, companion, stride
Packed: TypeAlias = tuple[tuple[int, int], bytes | None, Words]  # rank and size; a seed and bodies, or whole GLWEs

def instruction_sets() -> list[str]: ...

@final
class Machine:
    def __init__(self, threads: int, instruction_set: str) -> None: ...
    def with_exact_products(self) -> Machine: ...

@final
class SecretKey:
    @staticmethod
    def generate(dimension: int) -> SecretKey: ...
    @staticmethod
    def from_bits(bits: NDArray[np.uint8]) -> SecretKey: ...
    def bits(self) -> NDArray[np.uint8]: ...
    def encrypt(self, machine: Machine, messages: Words, shape: str, log2_std: float) -> tuple[bytes, Words]: ...
    def phases(self, machine: Machine, ciphertexts: Words) -> Words: ...

@final
class Key: ...

@final
class Selectors: ...

@final
class KeySpec:
    def __init__(
        self, kind: str, source: int, to: tuple[int, int], gadget: tuple[int, int], narrow: bool, boxes: int, /
    ) -> None: ...
    def generate(
        self, machine: Machine, source: SecretKey, to: SecretKey, shape: str, log2_std: float, /
    ) -> tuple[bytes, Words]: ...
    def expand(self, machine: Machine, seed: bytes, bodies: Words) -> Key: ...

def expand(machine: Machine, seed: bytes, bodies: Words, dimension: int) -> Words: ...
def public_key(
    machine: Machine, ring: tuple[int, int], secret: SecretKey, noise: tuple[str, float]
) -> tuple[bytes, Words]: ...
def public_encrypt(
    machine: Machine, ring: tuple[int, int], key: tuple[bytes, Words], messages: Words, noise: tuple[str, float]
) -> Words: ...
def compress(machine: Machine, inputs: Words, bits: int, centered: bool) -> Words: ...
def decompress(machine: Machine, packed: Words, dimension: int, bits: int) -> Words: ...
def linear_map(
    machine: Machine, inputs: Sequence[Words], dimension: int, entries: tuple[Indices, Indices, Words], constants: Words
) -> Words: ...
def key_switch(machine: Machine, key: Key, inputs: Words) -> Words: ...
def bootstrap(
    machine: Machine,
    key: Key,
    inputs: tuple[Words, Indices],
    rounding: Rounding,
    tables: NDArray[Any] | tuple[NDArray[Any], int, bool],
    choices: Indices,
) -> Words: ...
def pack(machine: Machine, key: Key, inputs: Words, rows: Indices) -> Words: ...
def pack_by_traces(machine: Machine, key: Key, inputs: Words, rows: Indices, fill: bool) -> Words: ...
def tensor_products(machine: Machine, key: Key, inputs: Words, pairs: Indices, moduli: Words) -> Words: ...
def rgsw_bootstrap(
    machine: Machine,
    key: Key,
    inputs: tuple[Words, Indices],
    rounding: Rounding,
    gadget: tuple[int, int],
    tables: Words,
) -> Words: ...
def circuit_bootstrap(
    machine: Machine, key: Key, conversion: Key, inputs: Words, centered: bool, gadget: tuple[int, int]
) -> Selectors: ...
def encrypt_packed(
    machine: Machine,
    key: SecretKey,
    ring: tuple[int, int],
    gadget: tuple[int, int] | None,
    messages: Words,
    noise: tuple[str, float],
) -> tuple[bytes, Words]: ...
def extract_packed(machine: Machine, input: Packed, positions: Indices) -> Words: ...
def input_bits(
    machine: Machine,
    inputs: Sequence[tuple[Packed, Key | None]],
    bits: Sequence[tuple[int, int]],
    ring: tuple[int, int],
    gadget: tuple[int, int],
) -> Selectors: ...
def read_table(
    machine: Machine, selectors: Selectors, bits: Sequence[Sequence[int]], table: Packed, starts: Indices
) -> Words: ...
def vertical_packing(
    machine: Machine,
    selectors: Selectors,
    bits: Sequence[Sequence[int]],
    tables: Sequence[NDArray[np.uint16]],
    units: Sequence[int],
) -> Words: ...
def rounded_phases(key: SecretKey, inputs: Words, size: int, rounding: Rounding) -> Words: ...
