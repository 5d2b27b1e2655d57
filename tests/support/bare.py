"""Results as they are before the noise that hides how they were made."""

import numpy as np

from lathe.backend.bind_inputs import gathered
from lathe.backend.evaluation import admitted
from lathe.backend.runtime import expanded_keys, host


def bare_results(program, keys, *shares):
    compiled, results = program._compiled, program.evaluate(keys.evaluation, *shares)
    run = admitted(compiled, keys.evaluation.id, gathered(compiled, keys.evaluation.id, shares, {}))
    outputs, _ = run.watched(host(1), expanded_keys(compiled, keys.evaluation, 1), [])
    for name, each in results._bundle.encrypted.items():
        arrays = [block.words for block in each.blocks] or [each.rows]
        for array, words in zip(arrays, np.split(outputs[name], np.cumsum([it.size for it in arrays])), strict=False):
            array[...] = words.reshape(array.shape)
    return results
