"""Applications, written the obvious way. Most are made by a function of a size, and the last lines name some."""

from typing import Any

import numpy as np

import lathe
from lathe import Int
from lathe.compiler.frontends import Function


def q6(rows: int) -> Function:
    """TPC-H's query 6. Dates are days from 1992, discounts are percent, and prices are cents."""

    @lathe.function(
        shipdate=Int(0, 2556, shape=(rows,)),
        discount=Int(0, 10, shape=(rows,)),
        quantity=Int(1, 50, shape=(rows,)),
        price=Int(0, 10_500_000, shape=(rows,)),
    )
    def query(shipdate: Any, discount: Any, quantity: Any, price: Any) -> Any:
        keep = (shipdate >= 731) & (shipdate < 1096) & (discount >= 5) & (discount <= 7) & (quantity < 24)
        return np.sum(np.where(keep, price * discount, 0))

    return query


def row_filter(rows: int) -> Function:
    @lathe.function(shipdate=Int(0, 2556, shape=(rows,)), quantity=Int(1, 50, shape=(rows,)))
    def keep(shipdate: Any, quantity: Any) -> Any:
        return (shipdate >= 731) & (shipdate < 1096) & (quantity < 24)

    return keep


def group_count(rows: int) -> Function:
    return lathe.function(group=Int(0, 7, shape=(rows,)))(lambda group: (group[:, None] == np.arange(8)).sum(axis=0))


def similar(count: int) -> Function:
    """Which of the evaluator's vectors are close to a secret query."""
    vectors = np.random.default_rng(1).integers(-128, 128, (count, 128))
    return lathe.function(query=Int(-128, 127, shape=(128,)))(lambda query: vectors @ query > 50_000)


def similar_secret(count: int) -> Function:
    declare = lathe.function(vectors=Int(-128, 127, shape=(count, 128)), query=Int(-128, 127, shape=(128,)))
    return declare(lambda vectors, query: vectors @ query > 50_000)


def lookups(bits: int, count: int) -> Function:
    table = lathe.table(np.random.default_rng(bits).permutation(2**bits))
    return lathe.function(x=Int(0, 2**bits - 1, shape=(count,)))(lambda x: table[x])


def squarings(depth: int) -> Function:
    @lathe.function(x=Int(0, 65536, shape=(32768,)))
    def power(x: Any) -> Any:
        for _ in range(depth):
            x = (x * x + 3) % 65537
        return x

    return power


def matrix_product(size: int) -> Function:
    square = Int(0, 15, shape=(size, size))
    return lathe.function(x=square, y=square)(lambda x, y: x @ y)


def state_machine(steps: int) -> Function:
    table = lathe.table(np.random.default_rng(3).integers(0, 8, (8, 4)))

    @lathe.function(symbols=Int(0, 3, shape=(steps,)))
    def last_state(symbols: Any) -> Any:
        state = 0
        for symbol in symbols:
            state = table[state, symbol]
        return state

    return last_state


def transposed_by_loops(size: int) -> Function:
    @lathe.function(x=Int(0, 7, shape=(size, size)))
    def filled(x: Any) -> Any:
        out = np.zeros_like(x)
        for i in range(size):
            for j in range(size):
                out[i, j] = x[j, i] + 1
        return out

    return filled


def python_sum(count: int) -> Function:
    return lathe.function(x=Int(0, 7, shape=(count,)))(lambda x: sum(x))


def by_key(entries: int) -> Function:
    """A private lookup of 32 bytes by a 32-bit key. An absent key gives zeros."""
    rng = np.random.default_rng(2)
    keys, values = rng.choice(2**32, entries, replace=False), rng.integers(0, 256, (entries, 32))
    return lathe.function(key=Int(0, 2**32 - 1))(lambda key: (keys == key) @ values)


@lathe.function(data=Int(0, 255, shape=(64,)))
def crc32(data: Any) -> Any:
    crc = 0xFFFFFFFF
    for byte in data:
        crc = crc ^ byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0xEDB88320 * (crc & 1))
    return crc ^ 0xFFFFFFFF


def _xtime(x: Any) -> Any:
    return ((x << 1) & 255) ^ ((x >> 7) * 0x1B)


def _sbox() -> Any:
    powers = [1]
    for _ in range(254):
        powers.append(powers[-1] ^ _xtime(powers[-1]))
    inverses = [0] + [powers[-powers.index(x) % 255] for x in range(1, 256)]
    wide = [v ^ v << 1 ^ v << 2 ^ v << 3 ^ v << 4 for v in inverses]
    return lathe.table([(v ^ v >> 8) & 255 ^ 0x63 for v in wide])


@lathe.function(key=Int(0, 255, shape=(16,)), block=Int(0, 255, shape=(16,)))
def aes128(key: Any, block: Any) -> Any:
    sbox, k, constant = _sbox(), key.reshape(4, 4), 1
    s = block.reshape(4, 4) ^ k
    for number in range(10):
        word, words = sbox[np.roll(k[3], -1)] ^ np.array([constant, 0, 0, 0]), []
        for i in range(4):
            word = word ^ k[i]
            words.append(word)
        k, constant, s = np.stack(words), _xtime(constant), sbox[s]
        s = np.stack([np.roll(s[:, i], -i) for i in range(4)], axis=1)
        if number < 9:
            total = s[:, 0] ^ s[:, 1] ^ s[:, 2] ^ s[:, 3]
            s = s ^ total[:, None] ^ _xtime(s ^ np.roll(s, -1, axis=1))
        s = s ^ k
    return s.reshape(16)


# A token. Compile `transfer` as reusable, store some balances, and then add the other two.
MONEY = Int(0, 2**64 - 1)


@lathe.function(sender=MONEY, receiver=MONEY, amount=MONEY)
def transfer(sender: Any, receiver: Any, amount: Any) -> Any:
    ok = (sender >= amount) & (receiver + amount <= MONEY.high)
    return {"sender": np.where(ok, sender - amount, sender), "receiver": np.where(ok, receiver + amount, receiver)}


@lathe.function(balance=MONEY)
def interest(balance: Any) -> Any:
    return np.minimum(balance + balance * 3 // 100, MONEY.high)


@lathe.function(balance=MONEY)
def rich(balance: Any) -> Any:
    return balance > 1000


q6_1000, q6_100000, filter_1000 = q6(1000), q6(100_000), row_filter(1000)
group_100, group_10000, group_100000 = group_count(100), group_count(10_000), group_count(100_000)
similar_1000, similar_50000, similar_secret_50000 = similar(1000), similar(50_000), similar_secret(50_000)
lut4_65536, lut8_65536, lut4_ten_million = lookups(4, 65536), lookups(8, 65536), lookups(4, 10**7)
squarings_100, matmul_64, machine_100000 = squarings(100), matrix_product(64), state_machine(100_000)
filled_200, sum_100000, by_key_100000 = transposed_by_loops(200), python_sum(100_000), by_key(100_000)
