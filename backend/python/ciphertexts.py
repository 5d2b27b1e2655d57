"""What travels between the client and the evaluator: a program's inputs, or its results."""

from collections.abc import Iterator, Mapping
from operator import not_
from pathlib import Path
from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveInt

from lathe.backend import _native
from lathe.backend.key_records import KeyId, Seeded
from lathe.backend.records import handed, refusals, title_of
from lathe.compiler import storage
from lathe.compiler.graph import Array
from lathe.compiler.program.client import Origin
from lathe.compiler.program.compression import Compression
from lathe.compiler.program.port import Port
from lathe.compiler.program.secrets import AnySecret
from lathe.compiler.storage import Record, WordRows, Words
from lathe.errors import InputError


class Coefficients(Record):
    """GLWE ciphertexts, one after another. The last has only the coefficients of its body that are used."""

    glwes: Words


class Whole(Record):
    """A BGV ciphertext's coefficients, by plaintext prime, polynomial and prime of the modulus."""

    words: Words
    factor: tuple[NonNegativeInt, ...]
    """What its slots hold their values times, modulo each plaintext prime."""


class Compressed(Compression):
    """A compressed result. A row has the top `bits` of each word of an LWE ciphertext, or of a run of packed words,
    lowest bit first.
    """

    words: WordRows


class Ciphertext(Record):
    """One encrypted array, in one of five forms. The runtime checks that its fields fit together.

    Fresh digits are `seeded`, or under a public key `coefficients`. A result's are whole `rows`, or `compressed`. An
    array in slots has `blocks`, which are seeded if they are fresh and under the secret key.
    """

    port: Port
    secret: AnySecret
    log2_std: float | None = None
    """A bound on the noise of its digits, or None if they have none or are compressed."""
    origin: Origin | None = None
    """Where a result comes from, if that is known."""
    noise_limit: Annotated[float, Field(ge=0)] | None = None
    """The most noise that a result may have, in turns. Noise beyond it shows damage."""
    reusable_noise: dict[str, float] | None = None
    """For a result of a reusable program, a bound on the weight of each source in that noise."""
    seeded: Seeded | None = None
    coefficients: Coefficients | None = None
    rows: WordRows | None = None
    gadget: tuple[int, int] | None = Field(default=None, exclude_if=lambda gadget: gadget is None)
    """The base and levels of GGSW bits."""
    compressed: Compressed | None = None
    blocks: tuple[Seeded | Whole, ...] = Field(default=(), exclude_if=not_)
    plaintext_primes: tuple[NonNegativeInt, ...] = Field(default=(), exclude_if=not_)
    evaluated: bool = Field(default=False, exclude_if=not_)
    """Whether its blocks are a result."""
    checked_with: dict[str, str] = Field(default={}, exclude_if=lambda digests: not digests)
    """A digest of each input that assumptions were checked with, when it was encrypted."""
    copies: "tuple[Ciphertext, ...]" = Field(default=(), exclude_if=not_)
    """The same input, for each further stage of a mixed program that reads it."""

    @property
    def is_result(self) -> bool:
        return self.evaluated if self.port.in_slots else not (self.seeded or self.coefficients)


class BatchPlace(Record):
    """Which case of a batch a file holds, counted from 1. The id is random, and the same in all files of the batch."""

    id: KeyId
    name: str
    """The name of the file, as it was written."""
    number: PositiveInt
    count: PositiveInt


class Bundle(Record):
    key_id: KeyId
    encrypted: Mapping[str, Ciphertext]
    public: dict[str, Array] = {}  # noqa: RUF012  (pydantic copies it)
    batch: BatchPlace | None = None
    cases: PositiveInt | None = Field(default=None, exclude_if=not_)
    """For a program that takes several cases in one run: how many are real. The others repeat the last of them.
    None for one case that was given alone, and fills the run."""


class Ciphertexts:
    """Encrypted values by name, with the public inputs that go with them."""

    def __init__(self, bundle: Bundle, whole: Bundle | None = None) -> None:
        """`whole` is the bundle that these were taken from."""
        self._bundle, self._whole = bundle, whole or bundle

    def __repr__(self) -> str:
        return f"<Ciphertexts of {', '.join(self._bundle.encrypted) or 'nothing'} under {self._bundle.key_id}>"

    def __contains__(self, name: object) -> bool:
        return name in self._bundle.encrypted

    def __iter__(self) -> Iterator["Ciphertexts"]:
        """The results of a function that returns a tuple."""
        held = list(self._bundle.encrypted)
        if held != [f"out{place}" for place in range(len(held))]:
            raise InputError(f"the ciphertexts hold {', '.join(held)}, and are not a tuple; take each by its name")
        return map(self.__getitem__, held)

    def __getitem__(self, name: str | int) -> "Ciphertexts":
        """One of the encrypted values, by its name or by its place in a tuple."""
        held = self._bundle.encrypted
        if isinstance(name, int):
            name = f"out{name + len(held) if -len(held) <= name < 0 else name}"
        if name not in held:
            raise InputError(f"the ciphertexts have no value named {name!r}; they hold {', '.join(held) or 'nothing'}")
        one = Bundle(key_id=self._bundle.key_id, encrypted={name: held[name]}, cases=self._bundle.cases)
        return Ciphertexts(one, self._whole)

    def save(self, path: str | Path) -> None:
        """Writes the ciphertexts to a file, which `lathe.load` and the commands read."""
        storage.save(path, "ciphertexts", self._bundle)


@refusals()
def load_ciphertexts(path: str | Path) -> Ciphertexts:
    bundle = storage.load(path, "ciphertexts", Bundle)
    _native.check_ciphertexts(handed(bundle), title_of(path))
    return Ciphertexts(bundle)


def contents(ciphertexts: Ciphertexts, key_id: str) -> Bundle:
    """Returns the bundle that the ciphertexts hold, and raises unless they are under those keys."""
    bundle = ciphertexts._bundle
    if bundle.key_id != key_id:
        raise InputError(
            f"wrong keys: the ciphertexts were encrypted under the key set {bundle.key_id}, "
            f"but these keys belong to {key_id}"
        )
    return bundle
