"""Programs as Python users meet them: compiled, stored, loaded and run."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from os import fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar, Unpack, overload

from lathe.backend import client, evaluation, rekeying
from lathe.backend.cases import Cases, given_cases, simulated_cases
from lathe.backend.ciphertexts import Ciphertexts, load_ciphertexts
from lathe.backend.keys import (
    EVALUATION_FILE,
    PUBLIC_FILE,
    SECRET_FILE,
    EvaluationKeys,
    Keys,
    PublicKeys,
    SecretKeys,
    load_evaluation_keys,
    load_public_keys,
    load_secret_keys,
)
from lathe.backend.rekeying import RekeyingKeys
from lathe.bars import reporting
from lathe.clients import client_of
from lathe.compiler import storage
from lathe.compiler.graph import Int, present
from lathe.compiler.program.compiled import CompiledProgram, EitherProgram, open_either, open_program
from lathe.errors import InputError, SettingError
from lathe.goals import overridden, readers_goal, safety_settings
from lathe.progress import Progress, tracing_reported
from lathe.settings import CompileSettings, FileName, SafetySettings, Settings, spelled_out
from lathe.spelling import setting
from lathe.vetting import require_goal

if TYPE_CHECKING:
    from onnx import ModelProto

    from lathe.compiler.frontends import Function
    from lathe.compiler.report import Report
    from lathe.traces import Trace

T = TypeVar("T")
EncryptionKeys: TypeAlias = Keys | SecretKeys | PublicKeys | None
"""None is the `keys.public` of a program that has no public key."""
Outputs: TypeAlias = Any
"""What a program's source returns: a number, a label, an array, or a tuple or a dict of them."""


class Client:
    """Makes keys, encrypts and decrypts for a program, but cannot evaluate it.

    It holds the program's inputs, outputs and parameters, and none of its operations or weights. Get one as
    `program.client`, or from a client file with `lathe.load`.
    """

    def __init__(self, compiled: EitherProgram, stated: Settings | None = None) -> None:
        self._compiled, self._stated = compiled, safety_settings(stated or {})
        self._goal, self._own_keys = readers_goal(compiled.goal, self._stated), set[str]()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._compiled.name}({', '.join(self.inputs)})>"

    @property
    def inputs(self) -> Mapping[str, Int]:
        """The declaration of each input, for one case."""
        return self._compiled.case_inputs

    @property
    def batch(self) -> int:
        """How many cases (sets of inputs) one run evaluates."""
        return self._compiled.batch

    def save(self, path: FileName) -> None:
        """Writes it to a file, which `lathe.load` and the commands read."""
        self._compiled.save(fspath(path))

    @spelled_out
    def keygen(
        self, *, threads: int | None = None, allow_insecure: bool = False, **goal: Unpack[SafetySettings]
    ) -> Keys:
        """Makes a new key set, from the operating system's randomness.

        Keep `keys.secret` private, and give `keys.evaluation` to the server.

        A program is refused if it has under 128 bits of security or a failure probability over 2^-128. To accept a
        lower goal, give `security` or `p_fail` here, to `lathe.compile` or to `lathe.load`. `allow_insecure` accepts
        any program, and is for tests.
        """
        held_to = overridden(self._goal, goal)
        if not allow_insecure:
            require_goal(self._compiled, held_to)
        keys = evaluation.keys_for(self._compiled, threads)
        self._own_keys.add(keys.secret.id)
        return keys

    @overload
    def encrypt(self, keys: EncryptionKeys, cases: None = None, /, **values: object) -> Ciphertexts | Any: ...

    @overload
    def encrypt(self, keys: EncryptionKeys, cases: Cases, /, **values: object) -> list[Ciphertexts]: ...

    def encrypt(
        self, keys: EncryptionKeys, cases: Cases | None = None, /, **values: object
    ) -> Ciphertexts | list[Ciphertexts]:
        """Encrypts the inputs, which are given by name, and returns Ciphertexts: `program.encrypt(keys, x=3)`.

        Public inputs are stored with the ciphertexts, unencrypted.

        To encrypt many cases, give values with one more leading axis, as in `X=rows`, or a list with a dict for each
        case. Any other input then applies to every case, and the result is a list with the Ciphertexts of each run.

        A program that was compiled with `public_key=True` also takes `keys.public`, and may be given only some of its
        inputs. Keys that this object did not make are checked against the goal, as in `keygen`. The keywords of that
        check may be given here too, unless an input has the same name.
        """
        program = self._compiled
        if isinstance(keys, PublicKeys | None) and not program.ports.public_key:
            advice = f"compile it with {setting('public_key', True)}, and make its keys again"
            raise InputError(f"this program does not allow for the noise of a public key; {advice}")
        under = keys if isinstance(keys, PublicKeys) else _secret(keys)
        options = {*SafetySettings.__annotations__, "allow_insecure"} - self.inputs.keys()
        goal = {name: values.pop(name) for name in options & values.keys()}
        if not goal.pop("allow_insecure", False) and (goal or under.id not in self._own_keys):
            require_goal(program, overridden(self._goal, goal), under)
        ready = client.ready_inputs(program, values)
        plain = {name: value for name, value in values.items() if name not in ready}
        if ready and not plain and cases is None:
            return client.encrypt(program, under, ready)
        checked, many = given_cases(program, cases, plain, program.ports.takes_inputs_apart)
        runs = client.encrypt_cases(program, under, checked, many, ready=ready)
        return runs if many else runs[0]

    @overload
    def decrypt(self, keys: Keys | SecretKeys, results: Ciphertexts) -> Outputs: ...

    @overload
    def decrypt(self, keys: Keys | SecretKeys, results: list[Ciphertexts]) -> list[Outputs]: ...

    def decrypt(self, keys: Keys | SecretKeys, results: Ciphertexts | list[Ciphertexts]) -> Outputs:
        """Decrypts results, and returns what the source function would: a number, an array, a tuple or a dict.

        Given one output, as `results["name"]`, it returns only that value. Given the results of many cases, it returns
        a list with an item for each case.
        """
        program, found = self._compiled, []
        for each in results if isinstance(results, list) else [results]:
            each = _expect(each, Ciphertexts, "decrypt takes the Ciphertexts that evaluate returns")
            for values in client.decrypt_cases(program, _secret(keys), each):
                returns = program.returns if len(values) == len(program.ports.outputs) else "single"
                found.append(present(returns, values, program.output_scalings))
        return found if isinstance(results, list) or results._bundle.cases else found[0]

    @spelled_out
    def rekey(
        self,
        old: Keys | SecretKeys,
        new: Keys | SecretKeys,
        *,
        threads: int | None = None,
        allow_insecure: bool = False,
        **goal: Unpack[SafetySettings],
    ) -> RekeyingKeys:
        """Makes the keys with which `move` takes a reusable program's ciphertexts from the old secret key to the new.

        They encrypt the old secret under the new one, so the new keys are checked against the goal, as in `keygen`.
        """
        rekeying.reuse_of(self._compiled)
        if not allow_insecure:
            require_goal(self._compiled, overridden(self._goal, goal), _secret(new))
        return rekeying.rekeying_keys(self._compiled, _secret(old), _secret(new), threads)

    def move(self, keys: RekeyingKeys, stored: Ciphertexts, *, threads: int | None = None) -> Ciphertexts:
        """Returns the same encrypted values under the new keys, given the keys from `rekey`. It needs no secret."""
        keys = _expect(keys, RekeyingKeys, "move takes the RekeyingKeys that rekey returns")
        return rekeying.moved(self._compiled, keys, _expect(stored, Ciphertexts, "move takes ciphertexts"), threads)


class Program(Client):
    """A compiled program, which can make keys, encrypt, evaluate and decrypt.

    `lathe.compile` makes one, and `lathe.load` reads one from a file. `print(program.report)` shows what it costs.
    """

    _compiled: CompiledProgram

    def __init__(
        self, compiled: CompiledProgram, stated: Settings | None = None, lines: Mapping[str, str] = {}
    ) -> None:
        super().__init__(compiled, stated)
        self._lines = lines
        """The text of its source by place, which no file keeps."""

    @cached_property
    def report(self) -> "Report":
        """The program's operations, parameters, sizes, predicted time and sources of noise."""
        from lathe.compiler.report import report
        from lathe.local_profile import local_profile

        return report(self._compiled, local_profile())

    @cached_property
    def client(self) -> Client:
        """The part that a client needs, without operations or weights. `program.client.save(path)` writes its file."""
        return Client(client_of(self._compiled), self._stated)

    @overload
    def evaluate(
        self,
        keys: EvaluationKeys,
        inputs: Ciphertexts | None = None,
        /,
        *others: Ciphertexts,
        threads: int | None = None,
        scheduler: str | None = None,
        **named: object,
    ) -> Ciphertexts: ...

    @overload
    def evaluate(
        self,
        keys: EvaluationKeys,
        inputs: list[Ciphertexts],
        /,
        *others: Ciphertexts,
        threads: int | None = None,
        scheduler: str | None = None,
        **named: object,
    ) -> list[Ciphertexts]: ...

    def evaluate(
        self,
        keys: EvaluationKeys,
        inputs: Ciphertexts | list[Ciphertexts] | None = None,
        /,
        *others: Ciphertexts,
        threads: int | None = None,
        scheduler: str | None = None,
        **named: object,
    ) -> Ciphertexts | list[Ciphertexts]:
        """Evaluates the program on encrypted inputs, and returns the encrypted results. It needs no secret.

        `keys` are the evaluation keys, `keys.evaluation`. A list of inputs gives a list of results, one for each run.

        `others` are inputs that other parties encrypted, and apply to every run. Inputs may also be given by name:
        ciphertexts for a secret input, and a plain value for a public one.

        It uses all cores, or `threads` of them, or the Dask cluster whose address is `scheduler`. `compress=True`
        compresses the results as they are made, which saves memory. An input of that name takes precedence.
        """
        compress = "compress" not in self.inputs and bool(named.pop("compress", False))
        cases = self._cases(keys, inputs, others, named)
        results = evaluation.prepared(self._compiled, keys, cases, threads, scheduler, compress=compress)(None)
        return results if isinstance(inputs, list) else results[0]

    def _cases(
        self, keys: EvaluationKeys, inputs: object, others: Sequence[Ciphertexts], named: Mapping[str, object]
    ) -> list[Ciphertexts]:
        """The whole inputs of each run."""
        keys = _expect(keys, EvaluationKeys, "evaluate takes evaluation keys, such as keys.evaluation")
        cases = []
        for each in inputs if isinstance(inputs, list) else [inputs]:
            shares = others if each is None else (each, *others)
            given = [
                _expect(share, Ciphertexts, "evaluate takes the Ciphertexts that encrypt returns") for share in shares
            ]
            cases.append(client.gathered(self._compiled, keys.id, given, named))
        return cases

    def compress(self, keys: EvaluationKeys, results: Ciphertexts, *, threads: int | None = None) -> Ciphertexts:
        """Returns the results in their smallest form. `decrypt` and reusable programs take either form."""
        keys = _expect(keys, EvaluationKeys, "compress takes evaluation keys, such as keys.evaluation")
        results = _expect(results, Ciphertexts, "compress takes the Ciphertexts that evaluate returns")
        return evaluation.compressed(self._compiled, keys, results, threads)

    @overload
    def run(self, cases: None = None, /, **values: object) -> Outputs: ...

    @overload
    def run(self, cases: Cases, /, **values: object) -> list[Outputs]: ...

    def run(self, cases: Cases | None = None, /, **values: object) -> Outputs:
        """Makes temporary keys, encrypts the inputs, evaluates and decrypts: `program.run(x=3)`."""
        checked, many = given_cases(self._compiled, cases, values)  # Bad inputs are refused before keys are made.
        keys = self.keygen()
        runs = client.encrypt_cases(self._compiled, keys.secret, checked, many)
        return self.decrypt(keys, self.evaluate(keys.evaluation, runs if many else runs[0]))

    @overload
    def simulate(self, cases: None = None, /, **values: object) -> Outputs: ...

    @overload
    def simulate(self, cases: Cases, /, **values: object) -> list[Outputs]: ...

    def simulate(self, cases: Cases | None = None, /, **values: object) -> Outputs:
        """Returns what an encrypted run would, by running the compiled operations without cryptography or noise.

        It also checks the program's assumptions. It takes many cases as `encrypt` does, and then returns a list.
        """
        program = self._compiled
        checked, many = given_cases(program, cases, values)
        found = [present(program.returns, each, program.output_scalings) for each in simulated_cases(program, checked)]
        return found if many else found[0]


class Model(Protocol):
    """A fitted model of scikit-learn, XGBoost or LightGBM."""

    @property
    def predict(self) -> Callable[..., object]: ...


Source: TypeAlias = "Function | FileName | Trace | Program | Model | ModelProto"
Design: TypeAlias = Sequence[FileName]
"""The Verilog files of one design."""


@overload
def compile(source: Source, *, progress: Progress | bool = True, **settings: Unpack[CompileSettings]) -> Program: ...


@overload
def compile(
    source: "Sequence[Function | Trace]", *, progress: Progress | bool = True, **settings: Unpack[CompileSettings]
) -> list[Program]: ...


@overload
def compile(
    source: Sequence[Source], *, progress: Progress | bool = True, **settings: Unpack[CompileSettings]
) -> Program | list[Program]: ...


@spelled_out
def compile(
    source: "Source | Sequence[Source]", *, progress: Progress | bool = True, **settings: Unpack[CompileSettings]
) -> Program | list[Program]:
    """Compiles a source, and returns the cheapest Program that meets the goal.

        program = lathe.compile(score, security=128, p_fail="2^-128")

    `source` is a function decorated with `@lathe.function`, a fitted model of scikit-learn, XGBoost or LightGBM, or the
    name of a file: Python, ONNX, XGBoost's JSON, Verilog, a netlist, a JSON graph or a compiled program.

    The goal:
        security: the security level in bits, 128 by default.
        p_fail: the highest allowed probability that a whole run is wrong, 2^-128 by default.
        p_fail_per_bootstrap: limits that of each bootstrap instead.
        cost_model: what to minimize, which is "time", "operations" or "key-size".
        max_key_size, max_ciphertext_size: limits in bytes, or as text such as "200MB".
        max_keys: the most parameter sets that the program may use, 3 by default.
        profile: the machine to predict times for, from `lathe.calibrate`.
        batch: how many cases (sets of inputs) one run evaluates.
        threads: how many threads the program is optimized for.

    Trained models and real numbers:
        calibration: typical inputs of a model, from which it is quantized: an array, a data frame, a dict of
            arrays by input, or the name of a CSV, .npy or .npz file.
        bits: the bits of a model's inputs and activations. By default, the cheapest that agree with the float model.
        keep: the outputs of a model to compute.
        tolerance: the largest absolute error allowed in each real output. Lathe proves that it holds.

    Circuits (a list of Verilog files is one design):
        top, params: the top module, and the values of its parameters.
        cycles: how many clock cycles a circuit with registers runs for.
        files, include_dirs, defines: more Verilog files, the folders to search for included ones, and macros.
        lut_size: the most input bits of each LUT.

    Deployment:
        public_key: adds a public key, so that others can encrypt inputs.
        reusable: lets results be the inputs of later runs. A list of sources then gives a list of programs, which
            share their keys and take each other's results.
        reproducible: multiplies polynomials exactly, so that every machine computes the same ciphertexts.
        send: maps an input to the form in which it is sent, which is "glwe", "ggsw" or "packed-ggsw".
        output_ranges: maps an output to a range to encode it for, which leaves room for later versions.
        compatible_with: an older program or its client, whose keys, inputs and stored results must keep working.
            If the inputs and outputs are the same, the old client also decrypts the new results.

    Choices that Lathe otherwise makes itself:
        scheme: "tfhe", "bgv", "mixed" (parts in each) or "auto".
        pattern: how lookups are done, such as "ks-pbs" or "wop".
        parameters: a parameter set, or a program whose set to use, instead of searching.
        bounds: fixes or limits parameters, as in {"ks_level": 3, "lwe_dimension": (700, 900)}.
        keys: the distribution of the LWE secret key, which is "binary", "block-binary" or "ternary".
        representation, digit_bits: how wide integers are split, such as "radix" or "crt", and the bits of a digit.
        layout, adder: "bits" encrypts inputs and outputs bit by bit, and `adder` says how BGV adds them.
        unproven_variant: King's "ss" or "qe" variant of BGV, whose security is unproven.

    Inspection:
        verify: simulates the whole program against its source, even if it is large.
        show: prints an intermediate representation, which is "graph", "network" or "program".
        progress: False hides the progress bar, and a function is called as `progress(done, total)` instead.
    """
    from lathe.building import is_design  # Loading a program needs no compiler.

    programs = compile_all(source, settings, progress)
    print(*(each._compiled.listing for each in programs if settings.get("show")), sep="", end="")
    return programs if isinstance(source, list | tuple) and not is_design(source) else programs[0]


def compile_all(source: object, settings: Settings, progress: Progress | bool, just_one: bool = False) -> list[Program]:
    from lathe.building import Choices, listed_sources
    from lathe.compiler.frontends import Function

    choices = Choices.of(settings)
    with reporting("Compiling", progress) as advance, tracing_reported(advance):
        sources = [choices.read_one(source)] if just_one else choices.read(source)
        built = choices.build(sources, advance)
        if advance:
            advance(1, 1)
    for function in (each for each in listed_sources(source) if isinstance(each, Function)):
        function.compiled_tolerance = choices.tolerance
    if isinstance(source, Program):
        return [Program(built[0], {**source._stated, **settings}, source._lines)]
    texts = ({} if isinstance(each, CompiledProgram) else each.lines for each in sources)
    return [Program(each, settings, lines) for each, lines in zip(built, texts, strict=True)]


@overload
def load(path: FileName, kind: type[T], **goal: Unpack[SafetySettings]) -> T: ...


@overload
def load(path: FileName, kind: None = None, **goal: Unpack[SafetySettings]) -> Any: ...


@spelled_out
def load(path: FileName, kind: type[T] | None = None, **goal: Unpack[SafetySettings]) -> Any:
    """Reads a Program, a Client, Ciphertexts or keys from a file, or the Keys from a folder.

    Given a `kind`, as in `lathe.load(path, lathe.Program)`, it refuses any other, and type checkers know the result.

    A loaded program must meet 128 bits of security and a failure probability of 2^-128 before it makes keys or
    encrypts. To accept a lower goal, give `security` or `p_fail`.
    """
    found = _read(Path(path), goal)
    return _expect(found, kind, f"{fspath(path)} must hold {kind.__name__}") if kind else found


def _read(path: Path, goal: SafetySettings) -> object:
    if goal and (path.is_dir() or storage.kind_of(path) not in ("program", "client")):
        raise SettingError(next(iter(goal)), f"it applies only to a program, and {path} is not one")
    if path.is_dir():
        public = load_public_keys(path / PUBLIC_FILE) if (path / PUBLIC_FILE).exists() else None
        keys = Keys(load_secret_keys(path / SECRET_FILE), load_evaluation_keys(path / EVALUATION_FILE), public)
        for name, other in ((EVALUATION_FILE, keys.evaluation), (PUBLIC_FILE, public)):
            if other and other.id != keys.secret.id:
                raise InputError(f"{SECRET_FILE} and {name} in {path} are from different key sets")
        return keys
    kind = storage.kind_of(path)
    if kind == "program":
        return Program(open_program(path), goal)
    if kind == "client":
        return Client(open_either(path), goal)
    readers = {
        "secret keys": load_secret_keys,
        "evaluation keys": load_evaluation_keys,
        "public keys": load_public_keys,
        "rekeying keys": rekeying.load_rekeying_keys,
        "ciphertexts": load_ciphertexts,
    }
    return readers[kind](path)


def _secret(keys: object) -> SecretKeys:
    return _expect(keys.secret if isinstance(keys, Keys) else keys, SecretKeys, "this needs the secret keys")


def _expect(value: object, kind: type[T], need: str) -> T:
    if not isinstance(value, kind):
        raise InputError(f"{need}, not {type(value).__name__}")
    return value
