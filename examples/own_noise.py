"""Parameters for a library whose products are exact, as they are with a number-theoretic transform."""

import lathe
from lathe.custom import NoiseModel, Target


class ExactProducts(NoiseModel):
    """Only `fft` must be given. `rotation`, `key_switch` and `modulus_switch` may be replaced too."""

    def fft(self, x, gadget, polynomials, filled=1.0):
        return 0.0


LIBRARY = Target("exact", ExactProducts(), modulus_switch="centered")

if __name__ == "__main__":
    for target in (LIBRARY, "tfhe-rs"):
        found = lathe.optimize(4, norm=32, target=target)
        digits = f"{found.parameters.pbs_level} × {found.parameters.pbs_base_log} bits"
        print(f"{found.target}: digits of {digits}, {1e3 * found.cost:.1f} ms")
        assert lathe.check(found, target=target).ok
