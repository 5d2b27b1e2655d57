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
from lathe.compiler.program.views import Positions

_MARGIN_SHARE = 2**19
"""The noise's deviation is under the margin over this. A failure probability moves by under 10^-6 bit."""


class Dither:
    """The noise of one output in one run. A row's noise does not depend on the tile that it comes in."""

    def __init__(self, graph: FheGraph, name: str, inputs: Mapping[str, Encrypted]) -> None:
        self._port, self._seed = graph.outputs[name].port, hashlib.shake_128(name.encode(errors="surrogatepass"))
        self._needed, self._at_once = _can_be_divided(graph, name), graph.times(graph.outputs[name].value) == 1
        for each in map(inputs.__getitem__, graph.inputs if self._needed else ()):
            words = each.bodies if isinstance(each, Seeded) else each.glwes if isinstance(each, Coefficients) else each
            self._seed.update(words.astype("<u8").tobytes())

    def added(self, positions: Positions, rows: Rows) -> Rows:
        """Adds the noise to those rows of a result that could be divided. Any other is unchanged."""
        if not self._needed:
            return rows
        share = _MARGIN_SHARE * (isqrt(rows.shape[1]) + 1)
        bounds = np.array([2**63 // (share * each.modulus) for each in self._port.encodings], np.uint64)
        bounds = bounds[positions % len(bounds), None]
        if self._at_once:
            stream = self._seed.digest(8 * rows.size)
        else:
            stream = b"".join(self._draws(position, 8 * rows.shape[1]) for position in positions.tolist())
        return np.asarray(rows + np.frombuffer(stream, "<u8").reshape(rows.shape) % (2 * bounds + 1) - bounds)

    def _draws(self, position: int, size: int) -> bytes:
        seed = self._seed.copy()
        seed.update(position.to_bytes(8, "little"))
        return seed.digest(size)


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
        if isinstance(operation, ops.Scale | ops.Contract | ops.Carry):  # The last two may add one value many times.
            return True
        if isinstance(operation, ops.Linear) and ((sizes := np.abs(operation.weights)) & sizes - 1).any():
            return True
        if isinstance(operation, ops.Linear | ops.Gather):
            pending += set(operation.reads) - seen
            seen.update(operation.reads)
    return False
