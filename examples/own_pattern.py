"""A pattern for tables whose second half negates the first, such as the sign. They need no padding bit."""

import lathe
from lathe.custom import KEY_SWITCH, ROTATION, Demand, Pattern, Rounding, Target, TfheRsNoise, Work, key_switch_work


class Negacyclic(Pattern):
    name = "negacyclic"
    result = ROTATION

    def asks(self, lookup, share):
        rounding = Rounding(
            boxes=(lookup.values + 1) // 2
        )  # The other half of the messages is on the other half-torus.
        check = rounding.check("the blind rotation", lookup.norm**2 * ROTATION + KEY_SWITCH)
        work = Work.total([rounding.work(1, share), key_switch_work(1, share)])
        return Demand((check,), work, least_size=rounding.least_size)


LIBRARY = Target("signs", TfheRsNoise(), patterns=["ks-pbs", Negacyclic()], modulus_switch="centered")

if __name__ == "__main__":
    for pattern in ("ks-pbs", "negacyclic"):
        found = lathe.optimize(5, norm=5, target=LIBRARY, pattern=pattern)
        print(f"{pattern}: N = {found.parameters.polynomial_size}, {1e3 * found.cost:.1f} ms")
