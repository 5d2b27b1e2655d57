"""What the product hides: secrets, phases, and results before the noise that conceals how they were made."""

import numpy as np

from lathe.backend import _native
from lathe.backend.client import gathered
from lathe.backend.evaluation import admitted
from lathe.backend.machine import host, machine
from lathe.backend.records import handed
from lathe.backend.runtime import expanded_keys, loaded_client


def bare_results(program, keys, *shares):
    compiled, results = program._compiled, program.evaluate(keys.evaluation, *shares)
    run = admitted(compiled, keys.evaluation.id, gathered(compiled, keys.evaluation.id, shares, {}))
    outputs, _ = run.watched(host(1), expanded_keys(compiled, keys.evaluation, 1), [])
    for name, each in results._bundle.encrypted.items():
        arrays = [block.words for block in each.blocks] or [each.rows]
        for array, words in zip(arrays, np.split(outputs[name], np.cumsum([it.size for it in arrays])), strict=False):
            array[...] = words.reshape(array.shape)
    return results


def secret_bytes(keys, name, stage=None):
    with keys.secret._record() as stored:
        return (stored if stage is None else stored.stages[stage]).bits[name].copy()


def phases_of(rows, keys, name="large", stage=None):
    return _native.SecretKey.from_bits(secret_bytes(keys, name, stage)).phases(machine(1), rows)


def result_phases(compiled, keys, results, name):
    """The phases of a result in any form."""
    result = results._bundle.encrypted[name]
    rows = loaded_client(compiled).whole_rows(host(1), handed(results._bundle), name)
    return phases_of(rows.reshape(result.port.rows, -1), keys, result.secret)
