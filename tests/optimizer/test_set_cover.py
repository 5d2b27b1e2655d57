"""CP-SAT's choice of parameter sets, against trying every choice."""

from itertools import combinations

import numpy as np
import pytest

from lathe.optimizer.search.set_cover import Limits, Offer, allot


def random_offers(random, classes, count):
    def offer():
        members = frozenset(random.choice(classes, random.integers(1, 4), replace=False).tolist())
        cost, share = int(random.integers(50, 100)) * len(members), random.choice([7 / 8, 1 / 2, 1 / 4, 1 / 16])
        return Offer(members, cost, float(share), int(random.integers(10, 50)), int(random.integers(2)))

    return [offer() for _ in range(count)]


def is_allowed(chosen, classes, limits):
    return (
        sorted(number for offer in chosen for number in offer.classes) == list(range(classes))
        and len(chosen) <= limits.sets
        and len({offer.contract for offer in chosen}) == 1
        and sum(offer.failure_share for offer in chosen) <= 1
        and sum(offer.key_bytes for offer in chosen) <= (limits.key_bytes or np.inf)
        and sum(offer.cost for offer in chosen) <= limits.cost
    )


def test_the_choice_is_the_cheapest_that_the_limits_allow():
    random, solved = np.random.default_rng(0), 0
    for _ in range(60):
        offers = random_offers(random, 4, 24)
        limits = Limits(random.choice([270.5, 400.5]), int(random.integers(2, 4)), random.choice([None, 50, 80]))
        choices = (chosen for size in range(1, 4) for chosen in combinations(offers, size))
        costs = [sum(offer.cost for offer in chosen) for chosen in choices if is_allowed(chosen, 4, limits)]
        found = allot(offers, 4, limits)
        chosen = [offers[place] for place in found.chosen]
        assert found.complete
        assert sum(offer.cost for offer in chosen) == min(costs, default=0)
        assert is_allowed(chosen, 4, limits) == bool(costs)
        solved += bool(costs)
    assert 15 < solved < 55


@pytest.mark.parametrize(("most_work", "complete"), [(1e-5, False), (10, True)])
def test_a_search_says_whether_it_was_cut_short_and_always_stops_at_the_same_place(most_work, complete):
    offers = random_offers(np.random.default_rng(1), 12, 150)
    first, second = (allot(offers, 12, Limits(2000, 6), most_work) for _ in range(2))
    assert first == second
    assert first.complete == complete
