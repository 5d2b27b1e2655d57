"""Programs that repeat one lookup many times. Compiling them should take no longer than compiling one repetition."""

from typing import Any

import lathe

box = lathe.table([12, 5, 6, 11, 9, 0, 10, 13, 3, 14, 15, 8, 4, 7, 1, 2])
table_1000 = lathe.function(x=lathe.Int(0, 15, 1000))(lambda x: box[x])


@lathe.function(x=lathe.Int(0, 1, 10**6))
def scan(x: Any) -> Any:
    return lathe.scan(lambda state, bit: (box[2 * state + bit] // 2, None), 0, x)[0]


@lathe.function(x=lathe.Int(0, 3, (2**12, 2**12)))
def automaton(x: Any) -> Any:
    for _ in range(64):
        x = box[2 * x + x[::-1] + x.T] % 4
    return x
