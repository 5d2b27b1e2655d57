"""What travels between the client and the evaluator: a program's inputs, or its results."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Self, TypeVar

from pydantic import Discriminator, Field, PositiveInt, Tag, model_validator

from lathe.backend.bgv.ciphertexts import SlotCiphertext
from lathe.backend.fit import misfit
from lathe.backend.key_records import KeyId, Seeded
from lathe.backend.public_keys import Coefficients
from lathe.compiler import storage
from lathe.compiler.graph import Array
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.compression import Compression
from lathe.compiler.program.interpreter import Rows
from lathe.compiler.program.port import Port
from lathe.compiler.program.secrets import Secret
from lathe.compiler.program.stored import Origin, StoredProgram
from lathe.compiler.storage import Record, WordRows
from lathe.optimizer.errors import InputError


class Compressed(Compression):
    """A row has the top `bits` of each word of an LWE ciphertext, or of a run of packed words, lowest bit first."""

    words: WordRows


class Ciphertext(Record):
    """One encrypted array. A fresh one is `seeded`, or under a public key `coefficients`. A result is whole `rows`, or
    `compressed`."""

    port: Port
    secret: Secret
    log2_std: float | None
    """A bound on its noise, or None if it has none or is compressed."""
    origin: Origin | None = None
    """Of a result, if it is known."""
    noise_limit: Annotated[float, Field(ge=0)] | None = None
    """Of a result, in turns: noise beyond it shows damage."""
    reusable_noise: dict[str, float] | None = None
    """For a result of a reusable program, a bound on the weight of each source in that noise."""
    seeded: Seeded | None = None
    coefficients: Coefficients | None = None
    rows: WordRows | None = None
    gadget: tuple[int, int] | None = Field(default=None, exclude_if=lambda gadget: gadget is None)
    """The base and levels of GGSW bits."""
    compressed: Compressed | None = None
    checked_with: dict[str, str] = Field(default={}, exclude_if=lambda digests: not digests)
    """A digest of each input that assumptions were checked with, when it was encrypted."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        # The length of any other form depends on the parameters.
        lengths = [len(self.rows)] if self.rows is not None else []
        lengths += [len(self.seeded.bodies)] if self.seeded and not self.port.packing else []
        forms = [form for form in (self.seeded, self.coefficients, self.rows, self.compressed) if form is not None]
        if len(forms) != 1 or set(lengths) - {self.port.rows}:
            raise InputError("a ciphertext does not have the rows of its layout")
        return self

    @property
    def is_result(self) -> bool:
        return not (self.seeded or self.coefficients)

    @property
    def masks(self) -> list[object]:
        """What tells it from any other fresh ciphertext."""
        return [self.coefficients.glwes[:4].tobytes() if self.coefficients else self.seeded and self.seeded.seed]

    def mismatch(self, port: Port, secret: Secret) -> str | None:
        """Why it cannot stand where a program has that port."""
        own = self.port
        advice = "; clip or wrap it in the function that makes it" * (self.reusable_noise is not None)
        if problem := misfit(own, port, advice):
            return problem
        if own.form != port.form:
            return f"it is sent as {own.form}, not {port.form}"
        if own.layout != port.layout:
            return f"it has {_digits(own)}, not {_digits(port)}"
        for found, wanted in zip(own.encodings, port.encodings, strict=True):
            if found != wanted:
                return f"it is encoded in steps of {found.scale}/{found.modulus}, not {wanted.scale}/{wanted.modulus}"
        if own.packing != port.packing:
            return "it is packed for other reads"
        return None if self.secret == secret else f"it is under the {self.secret} key, not the {secret} one"


def _digits(port: Port) -> str:
    kind = "residues in digits" if port.layout.moduli else "digits"
    return f"{kind} {list(port.layout.radices)} counted from {port.layout.offset}"


def _scheme(ciphertext: object) -> str:
    in_slots = "scheme" in ciphertext if isinstance(ciphertext, dict) else isinstance(ciphertext, SlotCiphertext)
    return "bgv" if in_slots else "tfhe"


AnyCiphertext = Annotated[
    Annotated[Ciphertext, Tag("tfhe")] | Annotated[SlotCiphertext, Tag("bgv")], Discriminator(_scheme)
]
C = TypeVar("C", Ciphertext, SlotCiphertext)


class BatchPlace(Record):
    """Which case of a batch a file holds, counted from 1. The id is random, and the same in all files of the batch."""

    id: KeyId
    name: str
    """Of the file, as it was written."""
    number: PositiveInt
    count: PositiveInt


class Bundle(Record):
    key_id: KeyId
    encrypted: Mapping[str, AnyCiphertext]
    public: dict[str, Array] = {}  # noqa: RUF012  (pydantic copies it)
    batch: BatchPlace | None = None

    def of_kind(self, kind: type[C]) -> dict[str, C]:
        held = {name: each for name, each in self.encrypted.items() if isinstance(each, kind)}
        if others := [name for name in self.encrypted if name not in held]:
            found = _scheme(self.encrypted[others[0]]).upper()
            raise InputError(f"{others[0]} is a {found} ciphertext, and this program is compiled for the other scheme")
        return held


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
            raise InputError(f"the ciphertexts hold {', '.join(held) or 'nothing'}, and no {name!r}")
        return Ciphertexts(Bundle(key_id=self._bundle.key_id, encrypted={name: held[name]}), self._whole)

    def save(self, path: str | Path) -> None:
        storage.save(path, "ciphertexts", self._bundle)


def load_ciphertexts(path: str | Path) -> Ciphertexts:
    return Ciphertexts(storage.load(path, "ciphertexts", Bundle))


def contents(ciphertexts: Ciphertexts, key_id: str) -> Bundle:
    """If they are under those keys."""
    bundle = ciphertexts._bundle
    if bundle.key_id != key_id:
        raise InputError(f"wrong keys: the ciphertexts are under the key set {bundle.key_id}, and these are {key_id}")
    return bundle


def require_fit(
    held: Mapping[str, AnyCiphertext], ports: Collection[str], mismatch: Callable[[str], str | None], role: str
) -> None:
    """`role` is "input" or "output"."""
    if set(held) != set(ports):
        found, wanted = (", ".join(names) or "none" for names in (held, ports))
        raise InputError(f"the ciphertexts hold {found}, but the program's encrypted {role}s are {wanted}")
    for name in ports:
        if problem := mismatch(name):
            fault = (
                "is a result that does not fit"
                if role == "input" and held[name].is_result
                else "was made for another program"
            )
            raise InputError(f"the ciphertext of {role} {name} {fault}: {problem}")


def require_independent(masks: Mapping[str, Sequence[object]]) -> None:
    """Ciphertexts with one mask have the same noise, and a sum of them has more than is counted."""
    names: dict[object, str] = {}
    for name, mask in ((name, mask) for name, each in masks.items() for mask in each if mask):
        if mask in names:
            raise InputError(
                f"inputs {names[mask]} and {name} are one ciphertext, which only a reusable program admits"
            )
        names[mask] = name


def require_origin(program: StoredProgram, held: Mapping[str, AnyCiphertext]) -> None:
    for name, each in held.items():
        if each.origin and each.origin.identity != program.identity:
            maker = each.origin.name if each.origin.name != program.name else f"another version of {program.name}"
            raise InputError(
                f"the ciphertext of output {name} was made for another program: it is a result of {maker}, "
                f"and this is {program.name}"
            )


def too_noisy(name: str) -> InputError:
    return InputError(f"{name} has more noise than its program makes, so it is damaged or its evaluation went wrong")


def wanted_outputs(outputs: Collection[str], held: Collection[str]) -> list[str]:
    """Every output in its order, or just the one that is held."""
    return list(held if len(held) == 1 and set(held) <= set(outputs) else outputs)


def results_of(program: CompiledProgram, key_id: str, results: Ciphertexts) -> dict[str, Ciphertext]:
    graph, held = program.graph, contents(results, key_id).of_kind(Ciphertext)
    require_origin(program, held)
    ports = {name: graph.outputs[name].port for name in wanted_outputs(graph.outputs, held)}
    compressed = {name: graph.compressed_secrets[name] for name in ports if name in held and held[name].compressed}
    secrets = graph.output_secrets | compressed
    require_fit(held, ports, lambda name: held[name].mismatch(ports[name], secrets[name]), "output")
    return {name: held[name] for name in ports}


def whole_rows(program: CompiledProgram, name: str, result: Ciphertext) -> Rows:
    if result.rows is None or result.rows.shape[1] != program.keys.secrets[result.secret].dimension + 1:
        raise InputError(f"the ciphertext of {name} is not the result of an evaluation under these keys")
    return result.rows
