"""The Rust kernels and runtime. Ciphertexts go in as rows of 64-bit words, and come out as one flat array of them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

Words: TypeAlias = NDArray[np.uint64]
Indices: TypeAlias = NDArray[np.uint32]
Rounding: TypeAlias = tuple[int, bool, int, int, int]  # boxes, centered, extension, companion, stride
Method: TypeAlias = tuple[str, int]  # its name, and the key coefficients in a step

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
    def encrypt(self, machine: Machine, messages: Words, shape: str, log2_std: float) -> tuple[bytes, Words]: ...
    def phases(self, machine: Machine, ciphertexts: Words) -> Words: ...

@final
class Key: ...

@final
class GgswBatch: ...

@final
class KeySpec:
    def __init__(
        self, kind: str, source: int, to: tuple[int, int], gadget: tuple[int, int], narrow: bool, boxes: int, /
    ) -> None: ...
    def varied(self, method: Method, shared: bool, seeded: bool, /) -> KeySpec: ...
    def generate(
        self, machine: Machine, source: SecretKey, to: SecretKey, shape: str, log2_std: float, /
    ) -> tuple[bytes, Words]: ...
    def expand(self, machine: Machine, seed: bytes, bodies: Words) -> Key: ...

def expand(machine: Machine, seed: bytes, bodies: Words, dimension: int) -> Words: ...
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
def circuit_bootstrap(
    machine: Machine, key: Key, conversion: Key, inputs: Words, centered: bool, gadget: tuple[int, int]
) -> GgswBatch: ...
def vertical_packing(
    machine: Machine,
    selectors: GgswBatch,
    bits: Sequence[Sequence[int]],
    tables: Sequence[NDArray[np.uint16]],
    units: Sequence[int],
) -> Words: ...
def rounded_phases(key: SecretKey, inputs: Words, size: int, rounding: Rounding, method: Method) -> Words: ...

Shape: TypeAlias = Sequence[int]
Host: TypeAlias = tuple[Machine, int]  # with the bytes that are free
Parts: TypeAlias = tuple[str, list[tuple[str, list[int], Words]]]  # a record's JSON; each array's type, shape and words
Record: TypeAlias = tuple[str, list[tuple[str, Shape, NDArray[Any]]]]  # the same, with bytes for other types than words
Share: TypeAlias = tuple[Record, str | None]  # ciphertexts, and the name of one if that alone is meant
Items: TypeAlias = NDArray[np.int64] | list[str]  # flat; numerals where some integer does not fit a word
Plain: TypeAlias = Sequence[tuple[str, Shape, Items]]
Span: TypeAlias = tuple[int, int]  # its first, and its end
TileName: TypeAlias = tuple[int, int]  # a region, and the number of one of its tiles
Values: TypeAlias = Mapping[int, Words]  # by position
Progress: TypeAlias = Callable[[int, int], object]

def check_ciphertexts(record: Record, name: str) -> None: ...

@final
class SecretKeys:
    """Like the other parts of a key set, it validates its record, which errors call `name`."""

    id: str
    def __init__(self, record: Record, name: str) -> None: ...
    def copy(self) -> Parts:
        """Returns a copy of the secrets, which the caller must wipe."""

@final
class PublicKeys:
    def __init__(self, record: Record, name: str) -> None: ...

@final
class EvaluationKeys:
    def __init__(self, record: Record, name: str) -> None: ...
    def expanded(self, host: Host, client: Client, needed: str | None) -> Keys:
        """Returns the client's keys, or just those of the specification whose JSON is `needed`."""

@final
class Keys: ...

@final
class Client:
    """It holds a program to no goal: that is its caller's duty."""

    def __init__(self, record: Record) -> None: ...
    @staticmethod
    def of(program: Program) -> Client: ...
    def keygen(self, host: Host, progress: Progress | None) -> tuple[SecretKeys, Parts, Parts | None]:
        """Returns the secret, the evaluation and any public keys. Progress is counted in stored bytes."""

    def encrypt(self, host: Host, keys: SecretKeys | PublicKeys, values: Plain, cases: int | None) -> Parts: ...
    def decrypt(self, host: Host, keys: SecretKeys, results: Record) -> Plain: ...
    def gather(self, host: Host, key_id: str, shares: Sequence[Share], named: Sequence[tuple[str, Share]]) -> Parts: ...
    def whole_rows(self, host: Host, held: Record, name: str) -> Words:
        """Returns the whole LWE ciphertexts of one of those values, in whatever form it is."""

    def store(self, host: Host, keys: Keys, values: Record) -> Parts:
        """Puts whole values of a reusable program in their stored form."""

@final
class Program:
    def __init__(self, record: Record) -> None: ...
    def noise_limits(self, output: str) -> list[tuple[float, bool]]: ...
    def working_bytes(self, threads: int) -> int: ...
    def run_bytes(self, host: Host, compress: bool) -> int: ...
    def require_room(self, host: Host, runs: int, compress: bool) -> None: ...
    def admit(self, host: Host, key_id: str, inputs: Record) -> Run: ...
    def evaluate(
        self, host: Host, keys: Keys, runs: Sequence[Run], compress: bool, progress: Progress | None
    ) -> list[Parts]: ...
    def compress(self, host: Host, key_id: str, keys: Keys, results: Record) -> Parts: ...
    def tiles(
        self, host: Host, most_cases: int
    ) -> tuple[int, list[tuple[TileName, Span, list[TileName], tuple[int, Span, Span] | None]]]:
        """The weight of a run, and each tile with its group of cases and the tiles that it reads.

        One that holds outputs also has their region, their lanes and their cases.
        """

@final
class Run:
    def operations(
        self,
        host: Host,
        keys: Keys,
        task: tuple[Sequence[int], Span | None, Sequence[int]],
        given: Values,
        progress: Progress,
    ) -> dict[int, Words]:
        """Does the operations at some positions, or a share of one's rotations, and returns the wanted values."""

    def tile(
        self,
        host: Host,
        keys: Keys,
        task: tuple[int, TileName, Span],
        given: Sequence[tuple[TileName, Values]],
        progress: Progress,
    ) -> dict[int, Words]:
        """Makes a tile in some cases. The task starts with the `most_cases` that the tiles were listed for."""

    def stages(self, host: Host, keys: Keys, progress: Progress) -> dict[str, Words]:
        """Does the whole run of a mixed program, and returns the words of each output."""

    def results(self, host: Host, outputs: Mapping[str, Words]) -> Parts:
        """Turns the words of each output into a result."""

    def watched(self, host: Host, keys: Keys, rotations: Sequence[int]) -> tuple[dict[str, Words], dict[int, Words]]:
        """Does the run, and returns its outputs without added noise, and the ciphertexts that those rotations read."""

Constant = Sequence[int]
KeyName = tuple[str, int]

class BgvSecret: ...
class BgvKey: ...
class BgvCiphertext: ...

class BgvScheme:
    def __init__(self, on: Machine, specification: object, plaintext_primes: Sequence[int]) -> None: ...
    def generate_secret(self) -> BgvSecret: ...
    def generate_key(self, on: Machine, secret: BgvSecret, kind: KeyName) -> tuple[bytes, Words]: ...
    def expand_key(self, on: Machine, kind: KeyName, seed: bytes, bodies: Words) -> BgvKey: ...
    def encrypt(self, on: Machine, secret: BgvSecret, slots: Words) -> tuple[bytes, Words]: ...
    def public_encrypt(self, on: Machine, key: BgvKey, slots: Words) -> BgvCiphertext: ...
    def decrypt(self, on: Machine, secret: BgvSecret, source: BgvCiphertext, factor: Constant) -> Words: ...
    def noisy_messages(self, on: Machine, secret: BgvSecret, source: BgvCiphertext) -> Words: ...
    def expand(self, on: Machine, seed: bytes, bodies: Words) -> BgvCiphertext: ...
    def write(self, on: Machine, source: BgvCiphertext) -> Words: ...
    def read(self, on: Machine, words: Words, limbs: int) -> BgvCiphertext: ...
    def combine(self, on: Machine, terms: Sequence[tuple[BgvCiphertext, Constant]], limbs: int) -> BgvCiphertext: ...
    def add_plain(self, on: Machine, source: BgvCiphertext, slots: Words, factor: Constant) -> BgvCiphertext: ...
    def multiply_plain(self, on: Machine, source: BgvCiphertext, slots: Words, factor: Constant) -> BgvCiphertext: ...
    def multiply(self, on: Machine, a: BgvCiphertext, b: BgvCiphertext, equation: BgvKey | None) -> BgvCiphertext: ...
    def relinearize(self, on: Machine, source: BgvCiphertext, key: BgvKey) -> BgvCiphertext: ...
    def rotate(self, on: Machine, source: BgvCiphertext, key: BgvKey) -> BgvCiphertext: ...
    def trace_refresh(
        self,
        on: Machine,
        source: BgvCiphertext,
        keys: Sequence[tuple[KeyName, BgvKey]],
        chain: tuple[Sequence[int], int, tuple[Constant, Constant]],
    ) -> list[tuple[int | None, BgvCiphertext]]: ...
    def switch_modulus(self, on: Machine, source: BgvCiphertext, limbs: int) -> BgvCiphertext: ...

SlotsDigit = tuple[int, int, Sequence[Sequence[int]]]
"""Its bits, the order of its series, and its tables."""

@final
class SlotsKernel:
    """Fresh keys for the pattern `slots`, from parameters as JSON and the GLWE key with its ring and noise."""

    key_words: list[int]
    key_bytes: int
    memory_bytes: int
    log2_modulus: int
    def __init__(
        self, on: Machine, parameters: str, ring: tuple[int, int], key: SecretKey, log2_std: float
    ) -> None: ...
    def pack(self, on: Machine, inputs: Words) -> Words: ...
    def evaluate(self, on: Machine, glwes: Words, digits: Sequence[SlotsDigit]) -> list[Words]: ...
    def extract(self, on: Machine, glwes: Words, start: int, end: int) -> Words: ...
    @staticmethod
    def measure(
        on: Machine,
        parameters: str,
        ring: tuple[int, int],
        key: SecretKey,
        log2_std: float,
        glwes: Words,
        digit: SlotsDigit,
    ) -> tuple[NDArray[np.complex128], NDArray[np.complex128], NDArray[np.float64], Words]:
        """One bootstrap on keys of its own. Returns its decrypted phases, exponentials and entries, and its result."""
