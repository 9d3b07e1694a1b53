from fractions import Fraction

import numpy as np
import pytest

from hcmr_app.keys import function_shares, hash_partition, sort_values

SHARES = function_shares(50, 7)


@pytest.mark.parametrize(
    "keys",
    [
        [f"word{number}" for number in range(35_000)],
        list(range(0, 7 * 35_000, 7)),
        [(row, column) for row in range(175) for column in range(200)],
    ],
    ids=["text", "multiples", "grid"],
)
@pytest.mark.parametrize("functions", [7, 10])
def test_nodes_get_even_shares_of_the_keys(keys, functions):
    nodes = hash_partition(keys, function_shares(functions, 7)) % 7
    np.testing.assert_allclose(np.bincount(nodes), 5000, rtol=0.05)


def test_equal_keys_meet_in_one_function():
    ones = [1, 1.0, True, Fraction(1), 1 + 0j, np.int8(1), np.float32(1), np.True_]
    assert len(set(hash_partition(ones, SHARES))) == 1
    assert len(set(hash_partition([("a", one) for one in ones], SHARES))) == 1


def test_a_key_goes_the_same_way_whatever_is_beside_it():
    words = ["a", "b", "é", ""]
    assert list(hash_partition([*words, 5], SHARES)[:-1]) == list(hash_partition(words, SHARES))


def test_mixed_kinds_sort_by_kind_and_then_by_value():
    values = [(1, "a"), "b", None, 10, b"x", (1, 2), 2.5, "a"]
    sort_values(values)
    assert values == [2.5, 10, "a", "b", b"x", (1, 2), (1, "a"), None]
