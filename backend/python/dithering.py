"""Adds a little noise to a TFHE result that the torus has reduced, so that the key's owner cannot undo that.

If bits lie at steps of 1/6, their XOR is three times their sum. Three has an inverse modulo 2^64, so dividing the
result by it would give the sum itself. Noise far wider than the weight, and far under the margin, prevents that.

The noise is drawn from a digest of the encrypted inputs, so a run's bits depend only on its keys and inputs.
"""

import hashlib
from collections.abc import Mapping
from math import isqrt

import numpy as np

from lathe.backend.kernels import Encrypted
from lathe.backend.key_records import Seeded
from lathe.backend.public_keys import Coefficients
from lathe.compiler.program import operations as ops
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.interpreter import Rows

_MARGIN_SHARE = 2**19
"""The noise's deviation is under the margin over this. A failure probability moves by under 10^-6 bit."""


def dithered(graph: FheGraph, name: str, rows: Rows, inputs: Mapping[str, Encrypted]) -> Rows:
    """Adds the noise to a result that could be divided. Any other is unchanged."""
    if not _can_be_divided(graph, name):
        return rows
    seed = hashlib.shake_128(name.encode(errors="surrogatepass"))
    for each in map(inputs.__getitem__, graph.inputs):
        words = each.bodies if isinstance(each, Seeded) else each.glwes if isinstance(each, Coefficients) else each
        seed.update(words.astype("<u8").tobytes())
    share = _MARGIN_SHARE * (isqrt(rows.shape[1]) + 1)
    bounds = np.array([2**63 // (share * each.modulus) for each in graph.outputs[name].port.encodings], np.uint64)
    bounds = np.resize(bounds, len(rows))[:, None]
    draws = np.frombuffer(seed.digest(8 * rows.size), "<u8").reshape(rows.shape)
    return np.asarray(rows + draws % (2 * bounds + 1) - bounds)


def _can_be_divided(graph: FheGraph, name: str) -> bool:
    """Whether a digit fills its modulus, and so may have wrapped, and has met a weight that is no power of two since
    its last bootstrap. The digits of a reusable program never wrap."""
    port, pending = graph.outputs[name].port, [graph.outputs[name].value]
    if graph.reuse or all(
        each.modulus > radix for each, radix in zip(port.encodings, port.layout.radices, strict=True)
    ):
        return False
    seen = set(pending)
    while pending:
        operation = graph.operations[pending.pop()]
        if isinstance(operation, ops.Scale):
            return True
        if isinstance(operation, ops.Linear):
            if ((sizes := np.abs(operation.weights)) & sizes - 1).any():
                return True
            pending += set(operation.sources) - seen
            seen.update(operation.sources)
    return False
