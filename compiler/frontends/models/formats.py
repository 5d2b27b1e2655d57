"""Recognises models, and imports the libraries that read them only once there is one."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath

from lathe.compiler.binary_files import ONNX_START
from lathe.compiler.frontends.models.options import ModelOptions
from lathe.compiler.graph import Graph
from lathe.errors import InputError

_LIBRARIES = ("onnx", "google", "sklearn", "skl2onnx", "onnxmltools")


def format_of(name: str, content: bytes) -> str | None:
    """Returns "onnx" or "xgboost" for a model's file."""
    if PurePath(name).suffix.lower() == ".onnx" or re.match(ONNX_START, content):
        return "onnx"
    return (
        "xgboost"
        if re.match(rb'(\xef\xbb\xbf)?\s*\{\s*("version"\s*:\s*\[[^]]*\]\s*,\s*)?"learner"\s*:', content)
        else None
    )


def is_model(source: object) -> bool:
    """Says whether an object is an ONNX model, an estimator or a booster."""
    library = type(source).__module__.partition(".")[0]
    if any(each.__module__.startswith("torch.") for each in type(source).__mro__):
        raise InputError("export a PyTorch model with torch.onnx.export, and compile the .onnx file")
    return library in ("onnx", "xgboost", "lightgbm") or (
        hasattr(source, "get_params") and not isinstance(source, type)
    )


def read_model(name: str, content: bytes, format: str, options: ModelOptions, folder: Path | None = None) -> Graph:
    """Quantizes the model in a file. Its external data is read only from within `folder`."""
    with _needing_extra():
        from lathe.compiler.frontends.models.importing import import_file

        return import_file(name, content, format, options, folder)


def convert_model(model: object, options: ModelOptions) -> Graph:
    """Quantizes a fitted model, or one of the package `onnx`."""
    with _needing_extra():
        from lathe.compiler.frontends.models.importing import import_object

        return import_object(model, options)


@contextmanager
def _needing_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if (missing := (error.name or "").partition(".")[0]) not in _LIBRARIES:
            raise
        raise InputError(f"reading a model needs the package {missing}: pip install 'lathe-fhe[models]'") from None
