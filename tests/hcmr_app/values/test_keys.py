from fractions import Fraction
from itertools import permutations

import numpy as np
import pytest

from hcmr_app.values.keys import (
    canonical_order,
    hash_keys,
    hash_partition,
    sort_values,
)

SHARES = (1 / 50,) * 50


def partition(keys, shares):
    return hash_partition(hash_keys(keys), shares)


@pytest.mark.parametrize(
    "keys",
    [
        [f"word{number}" for number in range(35_000)],
        list(range(0, 7 * 35_000, 7)),
        [(row, column) for row in range(175) for column in range(200)],
    ],
    ids=["text", "multiples", "grid"],
)
@pytest.mark.parametrize("weights", [(1,) * 7, (3, 1, 2, 1)])
def test_functions_get_their_shares_of_the_keys(keys, weights):
    functions = partition(keys, [weight / 7 for weight in weights])
    np.testing.assert_allclose(np.bincount(functions) / weights, 5000, rtol=0.05)


def test_equal_keys_meet_in_one_function():
    ones = [1, 1.0, True, Fraction(1), 1 + 0j, np.int8(1), np.float32(1), np.True_]
    assert len(set(partition(ones, SHARES))) == 1
    assert len(set(partition([("a", one) for one in ones], SHARES))) == 1


def test_a_key_goes_the_same_way_whatever_is_beside_it():
    words = ["a", "b", "é", ""]
    assert list(partition([*words, 5], SHARES)[:-1]) == list(partition(words, SHARES))


def test_mixed_kinds_sort_by_kind_and_then_by_value():
    values = [(1, "a"), "b", None, 10, b"x", (1, 2), 2.5, "a"]
    sort_values(values)
    assert values == [2.5, 10, "a", "b", b"x", (1, 2), (1, "a"), None]


def test_keys_whose_hashes_collide_still_have_one_order():
    keys = ["plumless", "buckeroo", -1, -2, "other"]
    assert len(set(hash_keys(keys))) == 3
    orders = {
        tuple(given[index] for index in canonical_order(given, hash_keys(given)))
        for given in permutations(keys)
    }
    assert len(orders) == 1
