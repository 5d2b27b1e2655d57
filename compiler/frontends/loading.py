"""Turns the name of a source file into its graph or its circuit."""

import linecache
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType

from lathe.compiler.binary_files import SOURCE_ADVICE, refuse_binary
from lathe.compiler.frontends import models
from lathe.compiler.frontends.circuits import Circuit, DesignOptions
from lathe.compiler.frontends.circuits.plain_graphs import plain_graph
from lathe.compiler.frontends.circuits.reading import format_of, read_circuit
from lathe.compiler.frontends.json_graph import parse_any_graph
from lathe.compiler.frontends.models import ModelOptions
from lathe.compiler.frontends.python.decorator import Function
from lathe.compiler.frontends.python.locations import Location, locate
from lathe.compiler.graph import Graph
from lathe.compiler.reals.graph import RealGraph
from lathe.errors import InputError, SettingError


def load_graph(
    source: str | Path,
    design: DesignOptions = DesignOptions(),  # noqa: B008  (it is frozen)
    model: ModelOptions = ModelOptions(),  # noqa: B008
) -> Graph | RealGraph:
    loaded = load_source(source, design, model)
    return plain_graph(loaded) if isinstance(loaded, Circuit) else loaded


def load_source(source: str | Path, design: DesignOptions, model: ModelOptions) -> Graph | RealGraph | Circuit:
    """Reads `file.py:name`, `file.py` if it defines one function, a JSON graph, a netlist, or a model."""
    file, _, name = str(source).rpartition(":")
    path, name = (Path(file), name) if file.endswith(".py") else (Path(source), "")
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if format := models.format_of(path.name, content):
        design.refuse()
        return models.read_model(path.name, content, format, model, path.parent)
    if format := format_of(path.name, content):
        model.refuse()
        return read_circuit(path, content, format, design)
    design.refuse()
    try:
        refuse_binary(content, SOURCE_ADVICE)
        model.refuse()
        if path.suffix != ".py":
            return parse_any_graph(content)
    except SettingError:
        raise
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None
    return _trace_file(path, content, name)


def _trace_file(path: Path, content: bytes, name: str) -> Graph | RealGraph:
    linecache.checkcache(str(path))
    with _as_script(path) as module:
        try:
            exec(compile(content, str(path), "exec", dont_inherit=True), vars(module))
        except (Exception, SystemExit) as error:
            raise locate(error, Location(str(path), 1)) from error
        name, function = _choose(path, vars(module), name)
        function.__name__ = name
        return function.traced()


@contextmanager
def _as_script(path: Path) -> Iterator[ModuleType]:
    """Yields an empty module in which the file can import its neighbours. Meanwhile, prints go to standard error."""
    module = ModuleType("__lathe_source__")
    module.__file__ = str(path)
    folder = str(path.resolve().parent)
    sys.modules[module.__name__] = module
    sys.path.insert(0, folder)
    try:
        with redirect_stdout(sys.stderr):
            yield module
    finally:
        sys.modules.pop(module.__name__, None)
        if folder in sys.path:
            sys.path.remove(folder)


def _choose(path: Path, namespace: dict[str, object], name: str) -> tuple[str, Function]:
    functions = {key: value for key, value in namespace.items() if isinstance(value, Function)}
    if name in functions:
        return name, functions[name]
    if name in namespace:
        raise InputError(f"{name} in {path.name} is not decorated with @lathe.function(...)")
    if not functions:
        raise InputError(f"{path.name} has no function decorated with @lathe.function(...)")
    if name:
        raise InputError(f"{path.name} has no function {name!r}; it has {', '.join(functions)}")
    if len(set(functions.values())) > 1:
        raise InputError(
            f"{path.name} has several functions; write {path.name}:NAME with one of {', '.join(functions)}"
        )
    return next(iter(functions.items()))
