"""Works out what a new program must share with an older one, and holds it to that.

It takes the old keys, and the old inputs where it has inputs of the same names. A reusable one also takes and gives the
stored values of the old family. A *successor* has the same inputs and outputs as the old program, and gives results
that the old program's clients decrypt.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike

from lathe.compiler.frontends.circuits import Circuit
from lathe.compiler.graph import Graph
from lathe.compiler.pins import Pins, Range, range_outside
from lathe.compiler.program.client import ClientProgram
from lathe.compiler.program.compiled import CompiledProgram, EitherProgram, open_either
from lathe.compiler.program.port import Port
from lathe.compiler.program.ports import misfit, other_layout
from lathe.compiler.request import Request
from lathe.errors import InputError, LatheError, NoSolutionError, SettingError, blaming
from lathe.optimizer.goal import Goal
from lathe.spelling import setting

Source = Graph | Circuit


@blaming("compatible_with")
def read_old(given: object) -> EitherProgram:
    if isinstance(given, str | PathLike):
        return open_either(given)
    if not isinstance(given, CompiledProgram | ClientProgram):
        raise InputError(f"must be a program, its client or the name of a file of either, not {type(given).__name__}")
    return given


def with_declared_ranges(request: Request, sources: Sequence[Source]) -> Request:
    """Proves the declared ranges of outputs, and pins them."""
    options, (source, *others) = request.options, sources
    if not (ranges := options.declared_ranges):
        return request
    if not isinstance(source, Graph) or options.layout:
        raise SettingError(
            "output_ranges", "it does not apply to outputs that are encrypted bit by bit, whose width fixes their range"
        )
    if options.reusable or others:
        raise SettingError(
            "output_ranges",
            "it does not apply to a reusable program, whose proven output ranges decide which inputs can take each "
            "result",
        )
    if unknown := [name for name in ranges if name not in source.outputs]:
        raise SettingError("output_ranges", f"it names {unknown[0]!r}, but the outputs are {', '.join(source.outputs)}")
    if found := range_outside(source, ranges):
        name, proven = found
        problem = f"output {name} spans {_text(proven)}, and is declared as {_text(ranges[name])}"
        raise source.error(source.source(source.outputs[name]), f"{problem}\nDeclare a wider range, or use np.clip.")
    return replace(request, options=replace(options, pins=Pins(ranges)))


def compatible_request(request: Request, sources: Sequence[Source], old: EitherProgram) -> Request:
    """Fills in the choices that follow from the old program, and refuses those that contradict it."""
    ports, options, goal = old.ports, request.options, request.goal
    if (scheme := old.scheme) == "mixed":
        advice = f"to allow later versions, compile a program with {setting('output_ranges')}, or in one scheme"
        raise SettingError(
            "compatible_with", f"{old.name} mixes BGV and TFHE, so no other program can use its keys; {advice}"
        )
    conflicts = {
        "parameters": request.parameters,
        "scheme": options.scheme not in (None, "auto", scheme),
        "reusable": options.reusable and not ports.reuse,
        "public_key": options.public_key and not ports.public_key,
        "reproducible": goal.reproducible and not all(each.reproducible for each in old.sets),
        "batch": options.batch not in (1, old.batch),
    }
    if conflict := next((name for name, found in conflicts.items() if found), None):
        raise SettingError(
            conflict,
            f"{old.name} was not compiled with this setting, and {setting('compatible_with')} must keep its keys; "
            "leave one of them out",
        )
    source, ranges = sources[0], dict(options.pins.ranges if options.pins else {})
    inputs = {} if ports.reuse else _shared_inputs(source, old)
    outputs = {}
    if not ports.reuse and _succeeds(source, old):
        stays = {name: (port.low, port.high) for name, port in ports.outputs.items()}
        outputs = {name: port for name, port in ports.outputs.items() if ranges.get(name, stays[name]) == stays[name]}
        ranges = stays | ranges
        _prove(source, old, {name: ranges[name] for name in outputs})
        goal = _within_stated(goal, old)
    options = replace(
        options,
        scheme=scheme,
        reusable=bool(ports.reuse),
        public_key=ports.public_key,
        batch=old.batch,
        send={name: port.packing.form for name, port in inputs.items() if port.packing} | (options.send or {}) or None,
        pins=Pins(ranges, old, ports, inputs, outputs),
    )
    given = old.parameter_sets[0] if old.parameter_sets else None
    goal = replace(goal, reproducible=old.keys.reproducible)
    return replace(request, goal=goal, parameters=given, options=options)


def _shared_inputs(source: Source, old: EitherProgram) -> dict[str, Port]:
    declared, before = source.declared, old.case_inputs
    shared = {name: port for name, port in old.ports.inputs.items() if name in declared}
    if changed := next((name for name in shared if declared[name] != before[name]), None):
        if getattr(declared[changed], "scaling", None) != old.input_scalings.get(changed):
            raise _refusal(old, f"input {changed} has another scale than it had, so old clients would round it wrongly")
        now, then = (
            f"{'secret' if each.secret else 'public'} {_text((each.low, each.high))} of shape {each.shape}"
            for each in (declared[changed], before[changed])
        )
        fault = f"is {now}, and was {then}" if now != then else "has other ranges for its elements"
        raise _refusal(old, f"input {changed} {fault}; declare it as it was, or under another name")
    return shared


def _succeeds(source: Source, old: EitherProgram) -> bool:
    """Whether a source has the inputs of the old program, and outputs of the same names, shapes and scales."""
    if isinstance(source, Circuit):
        shapes = {name: bus.shape for name, bus in source.outputs.items()}
    else:
        shapes = {name: source.shapes[node] for name, node in source.outputs.items()}
    before = {name: port.shape[old.batch > 1 :] for name, port in old.ports.outputs.items()}
    scalings = source.output_scalings if isinstance(source, Graph) else {}
    if scalings != old.output_scalings:
        return False
    return source.declared == old.case_inputs and shapes == before and source.returns == old.returns


def _prove(source: Source, old: EitherProgram, ranges: Mapping[str, Range]) -> None:
    if isinstance(source, Graph) and (found := range_outside(source, ranges)):
        name, proven = found
        wider = setting(
            "output_ranges", {name: _text((min(proven[0], ranges[name][0]), max(proven[1], ranges[name][1])))}
        )
        problem = f"output {name} spans {_text(proven)}, and the old clients read {_text(ranges[name])}"
        advice = (
            f"Use np.clip. Or give {wider}: clients then keep their keys and inputs, and need a new file to decrypt."
        )
        raise _refusal(old, str(source.error(source.source(source.outputs[name]), f"{problem}\n{advice}")))


def _within_stated(goal: Goal, old: EitherProgram) -> Goal:
    """A successor fails no more often than the old clients were told."""
    if isinstance(old, CompiledProgram):
        per_run = None if old.requirements.per_bootstrap else old.requirements.log2_p_fail
        each = old.requirements.log2_p_fail
    else:
        per_run, each = old.stated.log2_p_fail, old.stated.log2_p_fail_per_bootstrap
    if per_run is None or (goal.per_bootstrap and per_run > each):
        return replace(goal, log2_p_fail=min(goal.log2_p_fail, each))
    return replace(goal, log2_p_fail=min(goal.log2_p_fail, per_run), per_bootstrap=False)


@contextmanager
def explained(old: EitherProgram | None) -> Iterator[None]:
    """Says of a failure to compile that the old program is its cause."""
    try:
        yield
    except SettingError:
        raise
    except (InputError, NoSolutionError) as error:
        if old is None:
            raise
        raise _refusal(old, str(error)) from None


def compatible(program: CompiledProgram, source: Source, request: Request, old: EitherProgram) -> CompiledProgram:
    """Checks the finished program, whichever way it was compiled. A successor takes the old identity."""
    pins, ports = request.options.pins, program.ports
    assert pins
    if fault := pins.fault(program.graph):
        raise _refusal(old, fault)
    faults = {}
    if _succeeds(source, old):
        faults = {
            name: misfit(ports.outputs[name], port) or other_layout(ports.outputs[name], port)
            for name, port in old.ports.outputs.items()
        }
    if name := next((name for name in pins.outputs if faults[name]), None):
        raise _refusal(old, f"output {name} cannot keep its old encoding: {faults[name]}")
    serves = faults and not any(faults.values()) and (not ports.reuse or program.name == old.name)
    return program.model_copy(update={"identity": old.identity}) if serves else program


def _refusal(old: EitherProgram, cause: str) -> LatheError:
    return NoSolutionError(f"cannot be compatible with {old.name}: {cause}")


def _text(ends: Range) -> str:
    return f"{ends[0]}..{ends[1]}"
