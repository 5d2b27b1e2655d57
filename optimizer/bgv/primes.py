"""Primes that are 1 modulo 2N, which give a ring of size N its transform and its slots."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, count, islice
from math import ceil, gcd, log2, prod
from typing import Annotated

from pydantic import Field

from lathe.errors import InputError

MOST_PRIMES = 128
"""The most primes that parameters may have, counting the special primes."""
PRIME_BITS = 60
"""Every prime is below 2 to this power."""
FULL_BITS = PRIME_BITS - 1e-3
"""The largest size in bits at which a prime is sought. It leaves plenty of primes below 2^PRIME_BITS."""
UNSAFE = range(2**52 // 3, 2**51)
"""On processors with AVX-512 IFMA, tfhe-ntt 0.7.1 transforms wrongly modulo some of these. None is ever used."""

_WITNESSES = (2, 3, 5, 7, 11, 13, 17, 19, 23)
_PRIMORIAL = prod(_WITNESSES)

Prime = Annotated[int, Field(gt=2, lt=2**PRIME_BITS, strict=True)]


def check_prime(prime: int, order: int, every: Sequence[int]) -> None:
    """Refuses a stored prime that has no root of unity of that order, is unsafe, or comes twice in `every`."""
    if prime % order != 1 or not is_prime(prime):
        raise InputError(f"{prime} is not a prime that is 1 modulo {order}")
    if prime in UNSAFE:
        raise InputError(f"the prime {prime} lies between 2^52/3 and 2^51, where none is used")
    if every.count(prime) > 1:
        raise InputError(f"the prime {prime} is used twice")


@lru_cache(maxsize=2**16)
def is_prime(number: int, witnesses: tuple[int, ...] = _WITNESSES) -> bool:
    """Miller and Rabin's test. The default witnesses make it exact below 3825123056546413051, which is over 2^61.

    >>> [is_prime(number) for number in (1, 23, 65537, 341550071728321)]
    [False, True, True, False]
    """
    if number < 2 or gcd(number, _PRIMORIAL) > 1:
        return number in _WITNESSES
    halvings = ((number - 1) & (1 - number)).bit_length() - 1
    for witness in witnesses:
        power = pow(witness, number >> halvings, number)
        if power != 1 and all(pow(power, 1 << each, number) != number - 1 for each in range(halvings)):
            return False
    return True


def primes_from(ring_size: int, bits: float) -> Iterator[int]:
    """Yields the usable primes that are 1 modulo 2 × `ring_size`, in order from 2^bits.

    >>> list(islice(primes_from(1024, 0), 3))
    [12289, 18433, 40961]
    """
    stride = 2 * ring_size
    first = ceil((2**bits - 1) / stride) * stride + 1
    return filter(is_prime, chain(range(first, UNSAFE.start, stride), count(max(first, UNSAFE.stop + 1), stride)))


def distinct_primes(ring_size: int, sizes: Iterable[float], taken: Iterable[int]) -> tuple[int, ...]:
    """For each size in bits, the least prime that reaches it and is not yet taken."""
    used, found = set(taken), []
    for bits in sizes:
        found.append(next(prime for prime in primes_from(ring_size, bits) if prime not in used))
        used.add(found[-1])
    return tuple(found)


@lru_cache(maxsize=2**10)
def plaintext_primes(ring_size: int, span: int, number: int) -> tuple[int, ...]:
    """Returns `number` primes whose product reaches `span`, with the largest as small as possible.

    >>> plaintext_primes(1024, 2**29, 2)
    (18433, 40961)
    """
    window = list(islice(primes_from(ring_size, log2(span) / number + 1e-12), number))
    for lower in filter(is_prime, range(window[0] - 2 * ring_size, 1, -2 * ring_size)):
        if lower in UNSAFE or lower * prod(window[:-1]) < span:
            break
        window = [lower, *window[:-1]]
    return tuple(window)
