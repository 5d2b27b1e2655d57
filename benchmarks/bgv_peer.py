"""BGV's kernels against Microsoft SEAL's on one thread, and one product under King's variants.

SEAL comes from `pip install tenseal`, whose build has no AVX-512. Both sides use SEAL's default primes for 128 bits
of security, with one special prime and one prime in a digit, and both results are decrypted and checked.
"""

import sys
from collections.abc import Callable, Mapping
from time import perf_counter

import numpy as np
from scoreboard import Scoreboard
from tenseal import sealapi as seal

from lathe.backend.bgv.kernels import scheme_of
from lathe.backend.machine import machine
from lathe.compiler.program.slots import rotated_from
from lathe.optimizer.bgv.parameters import BgvParameters
from lathe.optimizer.bgv.steps import Variant

PLAINTEXT_PRIME = 65537
SEAL_BGV = 3
"""The binding has no name for it."""
KING = {"ss": (0.0011 + 0.0207) / 0.0013, "qe": (0.0011 + 0.0207) / 0.0013}
"""Sections 2.3.1 and 2.3.2: HElib's product and relinearization over the variant's product, with three primes."""

Operations = dict[str, Callable[[], object]]


def expected(x: np.ndarray, y: np.ndarray) -> dict[str, list[int]]:
    return {"product": (x * y % PLAINTEXT_PRIME).tolist(), "rotation": x[rotated_from(len(x), 1)].tolist()}


def of_seal(moduli: list[seal.Modulus], x: np.ndarray, y: np.ndarray, board: Scoreboard) -> Operations:
    parameters = seal.EncryptionParameters(seal.SCHEME_TYPE(SEAL_BGV))
    parameters.set_poly_modulus_degree(len(x))
    parameters.set_coeff_modulus(moduli)
    parameters.set_plain_modulus(PLAINTEXT_PRIME)
    context = seal.SEALContext(parameters, True, seal.SEC_LEVEL_TYPE.TC128)
    maker, encoder, evaluator = seal.KeyGenerator(context), seal.BatchEncoder(context), seal.Evaluator(context)
    relinearization, rotation, plain, out = seal.RelinKeys(), seal.GaloisKeys(), seal.Plaintext(), seal.Ciphertext()
    maker.create_relin_keys(relinearization)
    maker.create_galois_keys([3], rotation)  # X → X³ is its rotation by one.
    a, b = seal.Ciphertext(), seal.Ciphertext()
    for values, ciphertext in (x, a), (y, b):
        encoder.encode(values.tolist(), plain)
        seal.Encryptor(context, maker.secret_key()).encrypt_symmetric(plain, ciphertext)

    def product() -> None:
        evaluator.multiply(a, b, out)
        evaluator.relinearize_inplace(out, relinearization)

    operations: Operations = {"product": product, "rotation": lambda: evaluator.rotate_rows(a, 1, rotation, out)}
    for name, operation in operations.items():
        operation()
        seal.Decryptor(context, maker.secret_key()).decrypt(out, plain)
        board.require(encoder.decode_uint64(plain) == expected(x, y)[name], f"SEAL's {name} is wrong")
    return operations


def of_lathe(primes: list[int], variant: Variant, x: np.ndarray, y: np.ndarray, board: Scoreboard) -> Operations:
    """The last prime is special. King's variants do not use it, and only multiply."""
    parameters = BgvParameters(
        ring_size=len(x),
        plaintext_primes=(PLAINTEXT_PRIME,),
        primes=primes[:-1],
        levels=(len(primes) - 1,),
        special_primes=primes[-1:] if variant == "standard" else (),
        digit_primes=1,
        noise_std=3.2,
        variant=variant,
    )
    scheme, on = scheme_of(parameters), machine(1)
    secret = scheme.generate_secret()
    a, b = (scheme.expand(on, *scheme.encrypt(on, secret, each.astype(np.uint64)[None])) for each in (x, y))
    names = {"standard": [("relinearization", 0), ("rotation", 1)], "qe": [("equation", 0)], "ss": []}[variant]
    keys = {name[0]: scheme.expand_key(on, name, *scheme.generate_key(on, secret, name)) for name in names}
    operations: Operations = {"product": lambda: scheme.multiply(on, a, b, keys.get("equation"))}
    if variant == "standard":
        operations = {
            "product": lambda: scheme.relinearize(on, scheme.multiply(on, a, b, None), keys["relinearization"]),
            "rotation": lambda: scheme.rotate(on, a, keys["rotation"]),
        }
    for name, operation in operations.items():
        right = scheme.decrypt(on, secret, operation(), [1]).tolist() == expected(x, y)[name]
        board.require(right, f"the {name} under {variant} is wrong")
    return operations


def best_seconds(sides: Mapping[str, Callable[[], object]], budget: float = 1.5) -> dict[str, float]:
    """The sides take turns, at least seven each."""
    best, end, turns = dict.fromkeys(sides, float("inf")), perf_counter() + budget, 0
    while (turns := turns + 1) <= 7 or perf_counter() < end:
        for name, operation in sides.items():
            start = perf_counter()
            operation()
            best[name] = min(best[name], perf_counter() - start)
    return best


def main() -> int:
    board, random, variants = Scoreboard(), np.random.default_rng(0), []
    board.table("Ring", "Primes", "Bits", "Operation", "SEAL, ms", "Lathe, ms", "Speed-up")
    for size in 2**12, 2**13, 2**14, 2**15:
        moduli = seal.CoeffModulus.BFVDefault(size, seal.SEC_LEVEL_TYPE.TC128)
        primes, (x, y) = [each.value() for each in moduli], random.integers(0, PLAINTEXT_PRIME, (2, size))
        peer, own = of_seal(moduli, x, y, board), of_lathe(primes, "standard", x, y, board)
        shape = size, f"{len(primes) - 1} + 1", sum(prime.bit_length() for prime in primes)
        for name in own:
            theirs, ours = best_seconds({"SEAL": peer[name], "Lathe": own[name]}).values()
            board.row(*shape, name, f"{1e3 * theirs:.2f}", f"{1e3 * ours:.2f}", f"{theirs / ours:.2f}×")
            board.require(ours <= theirs, f"the {name} at {size} is slower than SEAL's")
        if size == 2**13:
            for kept in primes[1:], primes:
                sides = {each: of_lathe(kept, each, x, y, board)["product"] for each in ("standard", "ss", "qe")}
                variants.append((size, len(kept) - 1, best_seconds(sides)))
    board.table("Ring", "Primes", "Variant", "Product, ms", "Speed-up", "King's")
    for size, count, seconds in variants:
        for name, each in seconds.items():
            king = f"{KING[name]:.1f}×" if name in KING and count == 3 else ""
            board.row(size, count, name, f"{1e3 * each:.2f}", f"{seconds['standard'] / each:.1f}×", king)
    return board.status()


if __name__ == "__main__":
    sys.exit(main())
