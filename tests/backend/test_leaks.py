"""What the key's owner can read from a result. Each attack must work without the added noise, and fail with it."""

from math import prod
from pathlib import Path

import numpy as np
import pytest
from support.bare import bare_results, phases_of, secret_bytes
from support.bgv_toys import toy_bgv_program
from support.packed import steps_of
from support.sampling import assert_mean
from support.toys import bits, toy_parameters

import lathe
from lathe.compiler.autotune.finishing import finished
from lathe.compiler.storage import changed
from lathe.compiler.tfhe.codegen import Plan, generate_code
from lathe.compiler.tfhe.integers import Representation, lower_in
from lathe.optimizer.goal import Goal

N = 64


def product(a, b):
    """Modulo X^N + 1, over the integers."""
    full = np.convolve(np.array(a, object), np.array(b, object))
    return full[:N] - np.append(full[N:], 0)


def quotient(a, b):
    """Modulo X^N + 1, over the reals."""
    twist = np.exp(1j * np.pi * np.arange(N) / N)
    top, bottom = (np.fft.fft(np.array(each, float) * twist) for each in (a, b))
    return (np.fft.ifft(top / bottom) / twist).real


def centred(integers, modulus):
    return (integers + modulus // 2) % modulus - modulus // 2


class Owner:
    """Of the keys of a toy program with one plaintext prime."""

    def __init__(self, function):
        graph = changed(steps_of(function, N), public_key=True)
        self.program = lathe.Program(toy_bgv_program(graph, last=2, special=4))
        self.keys, self.parameters = self.program.keygen(allow_insecure=True), self.program._compiled.parameters
        (self.t,) = self.parameters.plaintext_primes

    def polynomials(self, ciphertexts, name):
        words = ciphertexts._bundle.encrypted[name].blocks[0].words.reshape(2, -1, N).astype(object)
        modulus = prod(primes := self.parameters.primes[: words.shape[1]])
        units = np.array([modulus // q * pow(modulus // q, -1, q) for q in primes], object)
        return *(units @ words % modulus), modulus

    def message(self, ciphertexts, name):
        """m + t e"""
        body, mask, modulus = self.polynomials(ciphertexts, name)
        return centred(self.t * (body + product(mask, secret_bytes(self.keys, "ring").view(np.int8).tolist())), modulus)

    def both_results(self, *inputs):
        """As they are, and without the added noise."""
        return self.program.evaluate(self.keys.evaluation, *inputs), bare_results(self.program, self.keys, *inputs)


WIDE = lathe.Int(0, 1000, shape=N)
WEIGHTS = np.arange(N) % 3 * 5


@pytest.mark.parametrize("body", [lambda w: w[:5], lambda w: w * WEIGHTS], ids=["mask", "weights"])
def test_a_public_factor_cannot_be_divided_out(body):
    owner = Owner(lathe.function(w=WIDE)(body))
    other = owner.program.encrypt(owner.keys.public, w=np.arange(N))
    sent, bare = owner.both_results(other)
    hidden = owner.message(other, "w")
    factor = np.rint(quotient(owner.message(bare, "out"), hidden)).astype(int).tolist()
    assert (product(factor, hidden) == owner.message(bare, "out")).all()
    assert np.std(quotient(owner.message(sent, "out"), factor) - hidden.astype(float)) > owner.t
    *theirs, modulus = owner.polynomials(other, "w")
    for part in range(2):
        exact = product(factor, theirs[part]) % modulus
        assert (owner.polynomials(bare, "out")[part] == exact).all()
        assert (owner.polynomials(sent, "out")[part] == exact).sum() <= 3
    assert owner.program.decrypt(owner.keys, sent)["out"].tolist() == body(np.arange(N)).tolist()


def log2_error_of_a_division_by_the_owners_factor():
    """The error has a heavy tail, because the divisor is random and may be near zero at some root."""
    owner = Owner(lathe.function(x=lathe.Int(0, 1, shape=N), w=WIDE)(lambda x, w: x * w))
    own, other = (owner.program.encrypt(owner.keys.public, **each) for each in ({"x": [0] * N}, {"w": np.arange(N)}))
    hidden = owner.message(other, "w").astype(float)
    sent, bare = (
        quotient(owner.message(result, "out"), owner.message(own, "x")) - hidden
        for result in owner.both_results(own, other)
    )
    assert np.std(sent) > owner.t
    return np.log2(np.abs(bare).max())


def test_the_owners_own_factor_cannot_be_divided_out():
    """Where x is 0, the product must not tell w."""
    assert_mean(log2_error_of_a_division_by_the_owners_factor, high=-1)


@pytest.mark.parametrize("sample", ["bgv-standard", "bgv-bits"])
def test_a_stored_program_of_version_1_gets_the_noise_too(sample):
    folder = Path(__file__).parents[1] / "formats" / "version-1" / sample
    with pytest.warns(UserWarning, match="not as secure"):
        program, keys, inputs = lathe.load(folder / "program"), lathe.load(folder), lathe.load(folder / "inputs")
    sent = program.evaluate(keys.evaluation, inputs)._bundle.encrypted
    bare = bare_results(program, keys, inputs)._bundle.encrypted
    for name in sent:
        for new, old in zip(sent[name].blocks, bare[name].blocks, strict=True):
            assert (new.words != old.words).mean() > 0.25


def test_a_residue_that_the_torus_reduced_cannot_be_unreduced():
    """The product makes the inputs' steps finer than those of the sum, which reads them at an odd weight."""
    source = lathe.function(x=lathe.Int(0, 30, shape=40), y=lathe.Int(0, 30, shape=40))(lambda x, y: (x + y, x * y))
    built = generate_code(lower_in(source.graph, Representation("native-crt")), Plan())
    signature = source.graph.inputs, source.graph.returns
    program = lathe.Program(finished("sum", signature, built, toy_parameters(built), Goal()))
    keys, (x, y) = program.keygen(allow_insecure=True), np.random.default_rng(0).integers(0, 31, (2, 40))
    inputs, steps = program.encrypt(keys, x=x, y=y), built.inputs["x"].encodings[0].modulus
    assert built.outputs["out0"].port.encodings[0].modulus == 3 and steps % 6 == 3 < steps

    def unreduced(result):
        """The sum that the first residue is made of, in the inputs' steps."""
        rows = result._bundle.encrypted["out0"].rows[::3] * np.uint64(pow(steps // 3, -1, 2**64))
        return phases_of(rows, keys) / 2.0**64 * steps

    sent, again = (program.evaluate(keys.evaluation, inputs, threads=threads) for threads in (1, 2))
    bare = unreduced(bare_results(program, keys, inputs))
    assert len(set(np.rint(bare))) > 3 and np.abs(bare - np.rint(bare)).max() < 0.01
    assert (np.rint(unreduced(sent)) == np.rint(bare)).sum() < 8
    assert bits(sent) == bits(again)
    assert program.decrypt(keys, sent["out0"]).tolist() == (x + y).tolist()
