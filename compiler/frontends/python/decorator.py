"""`@lathe.function`: a Python function with declared inputs, traced whenever it is used."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from lathe.compiler.collector import rare_collections
from lathe.compiler.frontends.python import numpy_functions, real_functions, ufunc_methods
from lathe.compiler.frontends.python.allocations import Site
from lathe.compiler.frontends.python.conversions import traced_conversions
from lathe.compiler.frontends.python.dtypes import INTEGER
from lathe.compiler.frontends.python.locations import Location, current_location, locate
from lathe.compiler.frontends.python.recording import Recording
from lathe.compiler.frontends.python.refusals import ACTIVE
from lathe.compiler.frontends.python.tracer import find_recording, holding, lift
from lathe.compiler.graph import Graph, Int, Returns, present
from lathe.compiler.graph.evaluation import evaluate_narrow
from lathe.compiler.graph.values import read_inputs
from lathe.compiler.reals.declaration import Real
from lathe.compiler.reals.graph import RealGraph, is_real
from lathe.compiler.reals.precision import check_tolerance, on_integers
from lathe.errors import InputError

numpy_functions.register()
real_functions.register()
ufunc_methods.register()


class Function:
    """Calling it on plain values evaluates its graph exactly. Calling it on traced values inlines it."""

    def __init__(
        self, body: Callable[..., Any], inputs: Mapping[str, Int | Real], tolerance: float | None = None
    ) -> None:
        self._tolerance = tolerance
        self.compiled_tolerance: float | None = None
        """The tolerance of its latest compilation, which plain calls use so that they agree with the program."""
        self._filled: frozenset[Site] = frozenset()
        """The calls whose arrays it is known to fill with traced values."""
        self.__wrapped__ = body
        self.__name__: str = getattr(body, "__name__", "function").strip("<>")
        self.__doc__ = body.__doc__
        signature = inspect.signature(body)
        self._by_position = [name for name, p in signature.parameters.items() if p.kind is p.POSITIONAL_ONLY]
        try:
            self._call(signature.bind, inputs)
        except TypeError as error:
            raise InputError(f"the declared inputs do not match the parameters of {self.__name__}: {error}") from None
        self.inputs = {name: inputs[name] for name in (*signature.parameters, *inputs) if name in inputs}
        code = getattr(body, "__code__", None)
        self._location = Location(code.co_filename, code.co_firstlineno) if code else current_location()

    def _call(self, body: Callable[..., Any], values: Mapping[str, Any]) -> Any:
        keywords = dict(values)
        positional = [keywords.pop(name) for name in self._by_position if name in keywords]
        return body(*positional, **keywords)

    @property
    def graph(self) -> Graph:
        """The graph on integers that a plain call evaluates."""
        return on_integers(self.traced(), self.compiled_tolerance)

    @rare_collections()
    def traced(self) -> Graph | RealGraph:
        """Traces the function anew, since the values that it captures may have changed."""
        filled, graph, before_guess = self._filled, None, None
        while graph is None:
            recording = Recording(self.inputs, filled)
            try:
                graph = self._trace(recording)
            except InputError as error:
                before_guess = before_guess or (error if recording.allocations.is_guess else None)
                if recording.allocations.wanted == filled:
                    raise before_guess or error  # noqa: B904  (it keeps its own context)
                filled = recording.allocations.wanted
        if filled != self._filled and self._trace(Recording(self.inputs, filled)) != graph:
            raise self._location.error(
                "this function fills a NumPy array, so Lathe traces it a second time, but the two traces differ\n"
                "Draw random numbers and count calls outside it, or start the array from np.zeros_like of an input."
            )
        self._filled = filled
        return graph

    def _trace(self, recording: Recording) -> Graph | RealGraph:
        values = {name: holding(recording, name, INTEGER) for name in self.inputs}
        # NumPy shuffles an array that is not its own by swapping views, which loses rows.
        warnings.filterwarnings("error", "you are shuffling a 'traced array'")
        outer = ACTIVE.set(recording)
        try:
            with traced_conversions(getattr(self.__wrapped__, "__globals__", {})):
                returns, results = _name_results(self._call(self.__wrapped__, values))
            if recording.refusal is not None:
                raise recording.refusal
            recording.fixed_location = self._location
            outputs = {name: _output(recording, name, result) for name, result in results.items()}
            return recording.finish(self.__name__, outputs, returns, self._tolerance)
        except (Exception, SystemExit) as error:
            raise recording.refusal or locate(error, self._location)  # noqa: B904  (the context is its cause)
        finally:
            recording.ended = True
            ACTIVE.reset(outer)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        if find_recording([args, list(keywords.values())]) is not None:
            return self.__wrapped__(*args, **keywords)
        if len(args) > len(self.inputs):
            raise InputError(f"too many values: the inputs of {self.__name__} are {', '.join(self.inputs)}")
        values = dict(zip(self.inputs, args, strict=False))
        tolerance = None if "tolerance" in self.inputs else keywords.pop("tolerance", None)
        if twice := [name for name in keywords if name in values]:
            raise InputError(f"two values for input {twice[0]}")
        graph = self.graph if tolerance is None else on_integers(self.traced(), tolerance)
        outputs = evaluate_narrow(graph, read_inputs(graph.declared, values | keywords))
        return present(graph.returns, outputs, graph.output_scalings)

    def __repr__(self) -> str:
        return f"<lathe function {self.__name__}({', '.join(self.inputs)})>"


def function(*misplaced: object, **inputs: Int | Real | float) -> Callable[[Callable[..., Any]], Function]:
    """Marks a function for compilation, and declares each input by name: `@lathe.function(x=lathe.Int(0, 15))`.

    The function can still be called on plain values. A number as `tolerance` is the error allowed in its real outputs,
    unless `lathe.compile` is given another.
    """
    if misplaced:
        raise InputError("lathe.function takes each input by name, as in @lathe.function(x=lathe.Int(0, 15))")
    declared = {name: each for name, each in inputs.items() if isinstance(each, Int | Real)}
    if stray := next((name for name in inputs if name not in declared and name != "tolerance"), None):
        raise InputError(
            f"input {stray} must be declared with lathe.Int(low, high) or lathe.Real, not {inputs[stray]!r}"
        )
    tolerance = None if "tolerance" in declared else check_tolerance(inputs.get("tolerance"))
    return lambda body: Function(body, declared, tolerance)


def _name_results(result: Any) -> tuple[Returns, dict[str, Any]]:
    if result is None or (isinstance(result, tuple | dict) and not result):
        raise InputError("the function returns nothing")
    if isinstance(result, tuple):
        return "tuple", {f"out{index}": item for index, item in enumerate(result)}
    if not isinstance(result, dict):
        return "single", {"out": result}
    if not all(isinstance(name, str) and name for name in result):
        raise InputError("the keys of a returned dict name the outputs, so must be strings that are not empty")
    return "dict", result


def _output(recording: Recording, name: str, result: Any) -> str:
    try:
        output = lift(recording, result)
    except ValueError as error:
        raise InputError(f"output {name} is not a number or an array of numbers\n{error}") from error
    if not output.size:
        raise InputError(f"output {name} has no elements: its shape is {output.shape}")
    is_whole = output.kind.is_real and not is_real(recording, output.node)
    return recording.add_real("float", [output.node]) if is_whole else output.node
