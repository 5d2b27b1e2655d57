"""Programs as Python users meet them: compiled, stored, loaded and run."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from os import fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar, Unpack, overload

from lathe.backend import client, evaluation, rekeying
from lathe.backend.bind_inputs import gathered, needs_public_key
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
from lathe.vetting import require_goal

if TYPE_CHECKING:
    from onnx import ModelProto

    from lathe.compiler.frontends import Function
    from lathe.compiler.report import Report
    from lathe.traces import Trace

T = TypeVar("T")


class Client:
    """What makes keys, encrypts and decrypts for a program: its ports and its parameters, and none of its operations.

    `program.client` and `lathe.load` make one.
    """

    def __init__(self, compiled: EitherProgram, stated: Settings | None = None) -> None:
        self._compiled, self._stated = compiled, safety_settings(stated or {})
        self._goal, self._own_keys = readers_goal(compiled.goal, self._stated), set[str]()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._compiled.name}({', '.join(self.inputs)})>"

    @property
    def inputs(self) -> Mapping[str, Int]:
        """The declarations of one case."""
        return self._compiled.case_inputs

    @property
    def batch(self) -> int:
        """How many cases one run takes."""
        return self._compiled.batch

    def save(self, path: FileName) -> None:
        self._compiled.save(fspath(path))

    @spelled_out
    def keygen(
        self, *, threads: int | None = None, allow_insecure: bool = False, **goal: Unpack[SafetySettings]
    ) -> Keys:
        """New keys, from the operating system's randomness.

        The program must have 128 bits of security and fail at most once in 2^128 runs, unless a lower `goal` is stated
        here, or was stated to `lathe.compile` or `lathe.load`. `allow_insecure` waives every goal.
        """
        held_to = overridden(self._goal, goal)
        if not allow_insecure:
            require_goal(self._compiled, held_to)
        keys = evaluation.keys_for(self._compiled, threads)
        self._own_keys.add(keys.secret.id)
        return keys

    def encrypt(
        self, keys: Keys | SecretKeys | PublicKeys | None, cases: Cases | None = None, /, **values: object
    ) -> Any:
        """Takes the inputs by name, and returns Ciphertexts. The public ones travel beside them, in the clear.

        A list of `cases`, each completed by the named values, gives a list with the Ciphertexts of each run. So do
        values with one more leading axis, for a program that was compiled with a `batch`.
        A program that was compiled with `public_key=True` also takes `keys.public`, and any share of the inputs.
        Keys that this object did not make are held to a goal, with the program, as in `keygen`. Its keywords and
        `allow_insecure` may be given here too, unless they name inputs.
        """
        program = self._compiled
        if isinstance(keys, PublicKeys | None) and not program.ports.public_key:  # None is `keys.public`.
            raise InputError(needs_public_key())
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

    def decrypt(self, keys: Keys | SecretKeys, results: Ciphertexts | list[Ciphertexts]) -> Any:
        """What the source function returns: a number, an array, or a tuple or dict of them. Given one of several
        results, it returns just that value. A list of results, or a run of listed cases, gives a list by case."""
        program, found = self._compiled, []
        for each in results if isinstance(results, list) else [results]:
            each = _expect(each, Ciphertexts, "decrypt takes what evaluate returns")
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
        """Makes the keys with which `move` takes a reusable program's ciphertexts from the old secret to the new one.

        They hold the old secret under the new one, so the new keys are held to a goal as in `keygen`.
        """
        rekeying.reuse_of(self._compiled)
        if not allow_insecure:
            require_goal(self._compiled, overridden(self._goal, goal), _secret(new))
        return rekeying.rekeying_keys(self._compiled, _secret(old), _secret(new), threads)

    def move(self, keys: RekeyingKeys, stored: Ciphertexts, *, threads: int | None = None) -> Ciphertexts:
        """The same values under the new keys. It needs no secret."""
        keys = _expect(keys, RekeyingKeys, "move takes what rekey returns")
        return rekeying.moved(self._compiled, keys, _expect(stored, Ciphertexts, "move takes ciphertexts"), threads)


class Program(Client):
    """A compiled program. `lathe.compile` and `lathe.load` make one."""

    _compiled: CompiledProgram

    def __init__(
        self, compiled: CompiledProgram, stated: Settings | None = None, lines: Mapping[str, str] = {}
    ) -> None:
        super().__init__(compiled, stated)
        self._lines = lines
        """The text of its source by place, which no file keeps."""

    @cached_property
    def report(self) -> "Report":
        """What was chosen, what it costs, and where the noise goes."""
        from lathe.compiler.report import report

        return report(self._compiled)

    @cached_property
    def client(self) -> Client:
        """What its clients need, with no operation, weight or table. `program.client.save(path)` writes their file."""
        return Client(client_of(self._compiled), self._stated)

    def evaluate(
        self,
        keys: EvaluationKeys,
        inputs: Ciphertexts | list[Ciphertexts] | None = None,
        /,
        *others: Ciphertexts,
        threads: int | None = None,
        scheduler: str | None = None,
        **named: object,
    ) -> Any:
        """The results, as Ciphertexts. A list of inputs gives a list, with a separate run for each.

        `others` are the shares of the inputs that other parties encrypted, and belong to every run.
        Inputs may also be `named` one by one: ciphertexts for a secret one, and a plain value for a public one.
        `scheduler` is the address of a Dask scheduler, whose workers then do the work.
        Unless it names an input, `compress=True` compresses results as they are made, so that none is ever whole.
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
            given = [_expect(share, Ciphertexts, "evaluate takes what encrypt returns") for share in shares]
            cases.append(gathered(self._compiled, keys.id, given, named))
        return cases

    def compress(self, keys: EvaluationKeys, results: Ciphertexts, *, threads: int | None = None) -> Ciphertexts:
        """The same results in their smallest form, which `decrypt` and reusable programs take as they do whole ones."""
        keys = _expect(keys, EvaluationKeys, "compress takes evaluation keys, such as keys.evaluation")
        results = _expect(results, Ciphertexts, "compress takes what evaluate returns")
        return evaluation.compressed(self._compiled, keys, results, threads)

    def run(self, cases: Cases | None = None, /, **values: object) -> Any:
        """Makes keys, encrypts, evaluates and decrypts. It takes and gives what `simulate` does, and keeps no key."""
        given_cases(self._compiled, cases, values)  # Bad inputs are refused before keys are made.
        keys = self.keygen()
        return self.decrypt(keys, self.evaluate(keys.evaluation, self.encrypt(keys, cases, **values)))

    def simulate(self, cases: Cases | None = None, /, **values: object) -> Any:
        """Runs the compiled operations without cryptography or noise, and checks the program's assumptions. It takes
        many cases as `encrypt` does, and then gives a list."""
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
    """The cheapest Program for `source` that meets the goal, which `settings` make.

    `source` is a decorated function, or the name of a Python file, a JSON graph, a netlist or a compiled program.
    `pattern` forces one atomic pattern, `parameters` one parameter set or that of another program, and `representation`
    and `digit_bits` how wide integers are held. The program is made to be fastest on `threads` threads.
    `send` names the inputs that the client sends as "glwe", "ggsw" or "packed-ggsw" ciphertexts.

    `scheme` is "tfhe", "bgv", "mixed", which has stages in both, or "auto", which takes the cheapest. The `layout`
    "bits" makes inputs and outputs bits, and `adder` forces how BGV adds them. An `unproven_variant` of BGV, "ss" or
    "qe", has no known security.

    The results of a `reusable` program can be its inputs. A list of sources then gives a list of programs, which share
    their keys and take each other's results. With `public_key`, the keys have a public part, so that others can
    supply inputs.

    `output_ranges` declares the range of outputs by name, which is proven. `compatible_with` is an older program or its
    client. The new one takes its keys, its inputs and its stored results, and if it has the same inputs and outputs,
    gives results that the old one decrypts.

    `tolerance` is the error allowed in each real output. The report's `error_bound` is proven.

    One run takes `batch` cases. `verify` simulates even a large program whole against its source, and `show` prints its
    "graph", "network" or "program". A long compilation shows a bar on a terminal or in a notebook, unless `progress` is
    False, or a function that is called with how much is done and of how much.

    For a netlist, `top` names the module, `params` sets its parameters, `cycles` says how long a sequential design
    runs, and `lut_size` limits the bits that a lookup reads. A list of Verilog files is one design, and gives one
    Program. `files` adds more, or lists of them, `include_dirs` are searched by `include, and `defines` are macros.

    `source` may also be a trained model: an .onnx file, XGBoost's .json, or a fitted model of scikit-learn, XGBoost or
    LightGBM. `calibration` then holds typical inputs, by name if there are several. `bits` forces the bits of its
    layers, and `keep` lists the outputs to compute.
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


@spelled_out
def load(path: FileName, **goal: Unpack[SafetySettings]) -> Any:
    """The Program, Client, Ciphertexts or keys of any kind in a file, or the Keys in a folder.

    A program's `keygen`, `encrypt` and `lathe.check` hold it to `goal`, by default 128 bits and 2^-128.
    """
    path = Path(path)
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
