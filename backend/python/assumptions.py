"""Binds ciphertexts to the inputs on which their assumptions were checked. The runtime holds a run to those.

Only the client can check an assumption about a secret. So its ciphertext keeps a digest of each input that it was
checked with: of the value for a public one, and of the mask for a secret one. Neither says anything about a secret.
"""

from collections.abc import Collection
from hashlib import sha256

from lathe.backend.ciphertexts import Bundle, Ciphertexts, contents
from lathe.compiler.graph import Array
from lathe.compiler.graph.assumptions import inputs_of_assumptions
from lathe.compiler.program.compiled import EitherProgram
from lathe.compiler.storage import Record, fingerprint


class _Value(Record):
    value: Array


def bound_contents(program: EitherProgram, ciphertexts: Ciphertexts, key_id: str) -> Bundle:
    """Gives each fresh ciphertext that an assumption reads the digests of the inputs it came with, if it has none."""
    bundle = contents(ciphertexts, key_id)
    if not program.assumptions:
        return bundle
    reads = inputs_of_assumptions(program.assumptions).values()
    read = {name for names in reads if not names.isdisjoint(bundle.encrypted) for name in names}
    digests = _digests(ciphertexts._whole, read)
    bound = {
        name: each.model_copy(update={"checked_with": digests})
        for name, each in bundle.encrypted.items()
        if name in digests and not each.checked_with
    }
    return bundle.model_copy(update={"encrypted": {**bundle.encrypted, **bound}})


def _digests(bundle: Bundle, names: Collection[str]) -> dict[str, str]:
    """Digests those inputs. A result has no digest, since no assumption was ever checked on it."""
    public = {name: fingerprint(_Value(value=array)) for name, array in bundle.public.items() if name in names}
    fresh = {name: each for name, each in bundle.encrypted.items() if name in names and not each.is_result}
    return public | {name: sha256(repr(each.masks).encode()).hexdigest() for name, each in fresh.items()}
