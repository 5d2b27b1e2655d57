"""Trained models as sources. The names here can be imported without the extra `models`.

1. `sources` reads a file, or has `exporters` convert a fitted model, to get ONNX.
2. `translation` restates its nodes, by the rules in `operators`, as a few kinds of float `layers`.
3. `search` chooses the bits of each layer, by what `costs` expects of them and what `agreement` measures.
4. `quantizer` turns the layers into `integers`, which are traced to a graph. Those on `lattices` stay exact.
"""

from lathe.compiler.frontends.models.formats import convert_model, format_of, is_model, read_model
from lathe.compiler.frontends.models.options import CalibrationTable, ModelOptions

__all__ = ["CalibrationTable", "ModelOptions", "convert_model", "format_of", "is_model", "read_model"]
