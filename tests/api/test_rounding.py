"""No printed figure claims more security, or less risk of failure, than there is."""

import random
import re
from fractions import Fraction

import pytest
from support.commands import lathe_command

from lathe.optimizer.quantities import format_probability, format_security


def test_figures_round_to_the_cautious_side_by_less_than_a_step():
    draw = random.Random(0)
    for figure in (127.96, 127.999, 128.0, 128.1, 40.3, *(draw.uniform(1, 300) for _ in range(500))):
        exact = Fraction(str(figure))
        assert 0 <= exact - Fraction(format_security(figure)) < Fraction(1, 10)
        assert 0 <= exact + Fraction(format_probability(-figure).removeprefix("2^")) < Fraction(1, 100)
    assert format_probability(-0.004) == "1"


@pytest.mark.parametrize("precision", [1, 2, 3, 4])
def test_the_commands_print_cautious_figures(tmp_path, precision):
    file = tmp_path / "set.json"
    chosen = "optimize", "--precision", precision, "--pattern", "ks-pbs", "--target", "paper"
    exact = lathe_command(*chosen, "-o", file, "--json").json
    for outcome in (lathe_command(*chosen), lathe_command("check", file)):
        text = outcome.out + outcome.err
        rated = [re.search(before + r"([\d.]+) bits", text)[1] for before in (r"security +", "(?:this set|has) ")]
        assert all(0 <= exact["security_bits"] - float(bits) < 0.1 for bits in rated)
        assert 0 <= float(re.search(r"failure probability +2\^(-[\d.]+)", text)[1]) - exact["log2_p_fail"] < 0.01
