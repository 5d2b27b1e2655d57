"""From a source and the user's choices to a compiled program."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Self

from lathe.compiler import storage
from lathe.compiler.frontends import Function, load_source
from lathe.compiler.frontends.circuits import Circuit, DesignOptions
from lathe.compiler.frontends.circuits.reading import is_verilog
from lathe.compiler.frontends.models import ModelOptions, convert_model, is_model
from lathe.compiler.graph import Graph, Int
from lathe.compiler.options import Options
from lathe.compiler.program.compiled import CompiledProgram, EitherProgram, load_program, open_program
from lathe.compiler.program.printing import show
from lathe.compiler.reals.graph import RealGraph
from lathe.compiler.reals.precision import on_integers
from lathe.errors import InputError, NoSolutionError, SettingError, blaming
from lathe.goals import goal_from
from lathe.input_files.calibration import read_calibration
from lathe.optimizer.atomic_patterns import pattern_named
from lathe.optimizer.lookup import ParameterSet
from lathe.optimizer.parameters import Parameters
from lathe.program import Client
from lathe.progress import Progress
from lathe.settings import FileName, ProgramSettings, Settings, already_compiled
from lathe.spelling import setting
from lathe.traces import Trace

Source = Graph | Circuit | CompiledProgram
GivenParameters = ParameterSet | Parameters | CompiledProgram | FileName | None


@dataclass(frozen=True)
class Choices:
    """The options of `lathe.compile`, checked and sorted by who follows them."""

    design: DesignOptions
    model: ModelOptions
    tolerance: float | None
    options: Options
    pattern: str | None
    parameters: GivenParameters
    compatible_with: EitherProgram | FileName | None
    goal: Settings

    @classmethod
    def of(cls, settings: Settings) -> Self:
        def those(kind: Any) -> dict[str, Any]:
            return {name: value for name, value in settings.items() if name in kind.__annotations__}

        if not isinstance(settings.get("cost_model", ""), str | None):
            raise SettingError(
                "cost_model", "a program runs on Lathe's own kernels, so give the name of a built-in cost model"
            )
        return cls(
            DesignOptions(**those(DesignOptions)),
            ModelOptions(**those(ModelOptions)),
            settings.get("tolerance"),
            Options(**those(Options)),
            settings.get("pattern"),
            _unwrapped(settings.get("parameters")),
            _unwrapped(settings.get("compatible_with")),
            those(ProgramSettings),
        )

    def read(self, given: object) -> list[Source]:
        """Reads a source, or a list of them. The Verilog files of a list make one design."""
        return [
            at_tolerance(read_source(each, design, self.model), self.tolerance) for each, design in self._parts(given)
        ]

    def read_one(self, given: object) -> Source:
        return at_tolerance(self.read_as_written(given), self.tolerance)

    def read_as_written(self, given: object) -> Source | RealGraph:
        """Reads just one source, and keeps its real values."""
        if len(parts := self._parts(given)) != 1:
            raise InputError(f"give one source, or the Verilog files of one design, and not {len(parts)} sources")
        return read_source(*parts[0], self.model)

    def _parts(self, given: object) -> list[tuple[object, DesignOptions]]:
        listed = listed_sources(given)
        if is_design(given):
            return [(listed[-1], replace(self.design, files=(*self.design.files, *listed[:-1])))]
        return [(_unwrapped(each), self.design) for each in listed]

    def build(self, sources: Sequence[Source], progress: Progress | None) -> Sequence[CompiledProgram]:
        return build_together(
            sources, self.pattern, self.parameters, self.goal, progress, self.options, self.compatible_with
        )


def listed_sources(given: object) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def is_design(given: object) -> bool:
    """Whether it names Verilog files, and nothing else."""
    return bool(listed := listed_sources(given)) and all(map(is_verilog, listed))


def _unwrapped(given: Any) -> Any:
    """Takes the compiled form out of a Program or a Client."""
    return given._compiled if isinstance(given, Client) else given


def read_source(
    source: object,
    design: DesignOptions = DesignOptions(),  # noqa: B008  (it is frozen)
    model: ModelOptions = ModelOptions(),  # noqa: B008
) -> Source | RealGraph:
    model = with_calibration_read(model)
    if isinstance(source, Trace):
        design.refuse()
        model.refuse()
        return source.graph
    if isinstance(source, CompiledProgram):
        if given := design.given + model.given:
            raise already_compiled(source.name, given[0])
        return source
    if is_model(source):
        design.refuse()
        return convert_model(source, model)
    if not isinstance(source, Function | str | PathLike):
        raise InputError(
            "compile takes a function decorated with @lathe.function(...) or a file's name, or a fitted model, "
            f"not {source!r}"
        )
    if not isinstance(source, Function) and not storage.is_stored(fspath(source)):
        return load_source(fspath(source), design, model)
    if isinstance(source, Function):
        design.refuse()
        model.refuse()
        return source.traced()
    if given := design.given + model.given:
        raise already_compiled(fspath(source), given[0])
    return open_program(source)


def with_calibration_read(model: ModelOptions) -> ModelOptions:
    """Puts the arrays of a calibration file in place of its name."""
    if not isinstance(model.calibration, str | PathLike):
        return model
    return replace(model, calibration=read_calibration(Path(model.calibration)))


def at_tolerance(source: Source | RealGraph, tolerance: float | None) -> Source:
    """Lowers a source that has real values to integers."""
    if isinstance(source, Graph | RealGraph):
        return on_integers(source, tolerance)
    if tolerance is not None and isinstance(source, CompiledProgram):
        raise already_compiled(source.name, "tolerance")
    if tolerance is not None:
        raise SettingError("tolerance", "it applies only to real numbers, and a netlist has none")
    return source


def declared_inputs(source: Source) -> dict[str, Int]:
    """The inputs of one case."""
    return source.case_inputs if isinstance(source, CompiledProgram) else source.declared


def build(
    source: Source,
    pattern: str | None,
    parameters: GivenParameters,
    settings: Settings,
    progress: Progress | None = None,
    options: Options = Options(),  # noqa: B008  (it is frozen)
    compatible_with: EitherProgram | FileName | None = None,
) -> CompiledProgram:
    return build_together([source], pattern, parameters, settings, progress, options, compatible_with)[0]


def build_together(
    sources: Sequence[Source],
    pattern: str | None,
    parameters: GivenParameters,
    settings: Settings,
    progress: Progress | None = None,
    options: Options = Options(),  # noqa: B008  (it is frozen)
    compatible_with: EitherProgram | FileName | None = None,
) -> Sequence[CompiledProgram]:
    graphs = [source for source in sources if isinstance(source, Graph)]
    circuit = sources[0] if len(sources) == 1 and isinstance(sources[0], Circuit) else None
    if len(sources) == 1 and isinstance(program := sources[0], CompiledProgram):
        if compatible_with is not None:
            raise already_compiled(program.name, "compatible_with")
        program = _held_to(program, settings, _changes(program, pattern, parameters, settings, options))
        return [program.model_copy(update={"listing": show(program)}) if options.show else program]
    if not circuit and (not graphs or len(graphs) < len(sources)):
        raise InputError("to compile functions together, give the source of each, and no compiled program or netlist")
    if not circuit and options.lut_size:
        raise SettingError("lut_size", "it applies only to a netlist")
    if circuit and options.send:
        raise SettingError("send", "the ports of a netlist are LWE ciphertexts")
    from lathe import compatibility

    old = None if compatible_with is None else compatibility.read_old(compatible_with)
    if len(graphs) > 1 and not (options.reusable or (old and old.ports.reuse)):
        raise InputError(f"several functions are compiled together only with {setting('reusable', True)}")
    from lathe.compiler.compile import compile_graphs, compile_lasting, compile_netlist, shown
    from lathe.compiler.identity import identity_of
    from lathe.compiler.request import Request

    goal, given = goal_from(**settings), None
    fixed = [name for name in ("max_key_size", "max_ciphertext_size", "bounds") if settings.get(name)]
    if fixed and (old or parameters is not None):
        raise SettingError(
            fixed[0], "it limits the search for parameters, but the parameters are already given; leave it out"
        )
    if parameters is not None:
        with blaming("parameters"):
            given, own = _given_parameters(parameters)
        if "keys" in settings and goal.keys != given.key_distribution:
            raise InputError(f"the parameters given have {given.key_distribution} keys, and not {goal.keys} ones")
        goal = replace(goal, reproducible=goal.reproducible or given.reproducible)
        given = given.made_reproducible() if goal.reproducible else given
        pattern = pattern or (own if own and pattern_named(own).own_keys and not options.reusable else None)
    originals: Sequence[Graph | Circuit] = [circuit] if circuit else graphs
    asked = replace(options, reusable=options.reusable or bool(old and old.ports.reuse))
    if asked.reusable and any(graph.input_scalings or graph.output_scalings for graph in graphs):
        raise SettingError(
            "reusable",
            "a reusable program must take and return integers, because ciphertexts do not record a fixed-point scale",
        )
    request = compatibility.with_declared_ranges(Request(goal, pattern, given, asked, progress), originals)
    request = compatibility.compatible_request(request, originals, old) if old else request
    compile_ = compile_lasting if options.output_ranges and not (old or given) else compile_graphs
    with compatibility.explained(old):
        programs = (
            [compile_netlist(circuit, request)] if circuit else compile_([each.unscaled for each in graphs], request)
        )
    finished = []
    for source, program in zip(originals, programs, strict=True):
        listing = shown(options.show, source, program) if options.show else None
        identity = identity_of(source, options.declared_ranges)
        program = program.model_copy(update={"identity": identity, "batch": request.options.batch, "listing": listing})
        if isinstance(source, Graph):
            program = _with_scalings(program, source)
        finished.append(compatibility.compatible(program, source, request, old) if old else program)
    return finished


def _with_scalings(program: CompiledProgram, source: Graph) -> CompiledProgram:
    scalings = {"input_scalings": source.input_scalings, "output_scalings": source.output_scalings}
    program = program.model_copy(update={**scalings, "model": source.model, "accuracy": source.accuracy})
    program.check_scalings(program.ports)
    return program


def weakness_warnings(program: CompiledProgram) -> list[str]:
    """Warns if a program misses its security level, as one whose parameters were given may."""
    advice = f"so keys will be made only with a lower {setting('security')}, or {setting('allow_insecure', True)}"
    return [f"{problem}, {advice}"] if (problem := program.insecurity()) else []


def _given_parameters(source: object) -> tuple[Parameters, str | None]:
    """Reads the parameters, and the pattern that they are for, if they name one."""
    from lathe.parameter_files import load_parameter_set, names_program

    if isinstance(source, str | PathLike):
        source = (load_program if names_program(source) else load_parameter_set)(fspath(source))
    if isinstance(program := source, CompiledProgram):
        if program.scheme != "tfhe":
            raise InputError(
                f"{program.name} uses BGV, whose parameters fit only one program, so another cannot use them"
            )
        if len(program.parameter_sets) > 1:
            advice = f"to use its parameters for another program, compile it with {setting('max_keys', 1)}"
            raise InputError(f"{program.name} has several parameter sets; {advice}")
        if program.graph.parts[0].has_small and not program.graph.switches:
            advice = f"to use its parameters for another program, compile it with {setting('pattern', 'ks-pbs')}"
            raise InputError(f"{program.name} has no key-switch key; {advice}")
        return program.parameter_sets[0], None
    if isinstance(source, Parameters):
        return source, None
    if not isinstance(source, ParameterSet):
        raise InputError(f"must be a parameter set, a program or a file's name, not {type(source).__name__}")
    return source.parameters, source.pattern


def _changes(
    program: CompiledProgram, pattern: str | None, parameters: GivenParameters, settings: Settings, options: Options
) -> list[str]:
    """The choices that only a new compilation could follow."""
    forced = {"pattern": pattern, "parameters": parameters, **vars(options), "threads": None}
    forced["public_key"] = options.public_key and not program.graph.public_key
    forced["batch"], forced["show"] = options.batch not in (1, program.batch), options.show not in (None, "program")
    forced["scheme"] = options.scheme not in (None, "auto", program.scheme)
    forced["unproven_variant"] = options.unproven_variant not in (None, program.graph.variant)
    forced["reusable"] = options.reusable and not program.graph.reuse
    forced["reproducible"] = settings.get("reproducible") and not all(each.reproducible for each in program.sets)
    if not program.parameter_sets:
        forced |= {name: settings.get(name) for name in ("keys", "p_fail_per_bootstrap")}
    return [name for name, value in forced.items() if value]


def _held_to(program: CompiledProgram, settings: Settings, forced: list[str]) -> CompiledProgram:
    """Holds a compiled program to the limits that are given, and prices it for the profile. Nothing else can change."""
    goal, given = goal_from(**settings), {name for name, value in settings.items() if value is not None}
    if goal.cost_model == program.requirements.cost_model:
        given.discard("cost_model")
    if fixed := [*forced, *sorted(given & {"cost_model", "bounds"})]:
        raise already_compiled(program.name, fixed[0])
    if given - {"profile"}:
        from lathe.compiler.report import report

        found = report(program)
        met = {
            "security": (found.security_bits or 0) >= goal.security,
            "p_fail": found.log2_p_fail <= goal.log2_p_fail,
            "max_key_size": found.evaluation_key_bytes <= (goal.max_key_bytes or 0),
            "max_ciphertext_size": found.ciphertext_bytes <= (goal.max_ciphertext_bytes or 0),
            "p_fail_per_bootstrap": found.log2_p_fail_per_bootstrap <= goal.log2_p_fail,
            "max_keys": len(program.sets) <= (goal.max_keys or 0),
            "keys": all(each.key_distribution == goal.keys for each in program.parameter_sets if each.pbs_level),
        }
        if missed := [name for name, holds in met.items() if name in given and not holds]:
            problem = f"{program.name} is already compiled, and does not meet the given {setting(missed[0])}"
            raise NoSolutionError(f"{problem}; compile its source again")
    return program.priced_by(goal.profile) if "profile" in given else program
