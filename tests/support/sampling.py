"""Checks of a statistic of real keys and noise, which come from the operating system and cannot be seeded."""

ROUNDS = 4
GROWTH = 4


def check_samples(check, draw, first=1):
    """Calls `check` on a list of `first` results of `draw()`, and on a longer list if an assertion fails.

    Each list keeps the earlier samples and is four times as long, up to 64 times the first. The spread of a mean is
    then an eighth of what it was, so a bound that is one deviation from the truth at first is eight from it at last.
    A wrong mean stays wrong however long the list. What must hold of every single sample is asserted in `draw`.
    """
    samples = [draw() for _ in range(first)]
    for _ in range(ROUNDS - 1):
        try:
            return check(samples)
        except AssertionError:
            samples += [draw() for _ in range((GROWTH - 1) * len(samples))]
    return check(samples)
