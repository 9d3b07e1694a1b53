import pickle
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from decimal import Decimal
from fractions import Fraction
from urllib.parse import urlsplit

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hcmr_app.values.codec import (
    canonical,
    decode,
    decode_columns,
    encode,
    encode_columns,
)
from hcmr_app.values.kinds import Unsupported

SCALARS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.complex_numbers(allow_nan=False)
    | st.binary()
    | st.text(st.characters())
    | st.fractions()
)
ITEMS = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.lists(inner).map(tuple), max_leaves=8
)


@given(st.lists(ITEMS, max_size=5))
def test_items_keep_their_types_alone_and_in_columns(items):
    assert repr([decode(encode(item)) for item in items]) == repr(items)
    assert repr(decode_columns(encode_columns(items))) == repr([items])
    assert encode_columns(items) == encode((tuple(items),))


def test_plain_data_is_plain_messagepack():
    assert encode(("a", 1, b"b", None, 1.5)).hex() == "95a16101c40162c0cb3ff8000000000000"


@pytest.mark.parametrize(
    "item",
    [
        {"a": [1, (2, {3})], (1, 2): frozenset("x")},
        Decimal("1.10"),
        Fraction(10**30, 7),
        -(2**63) - 1,
        2**64,
        "\udc80",
        np.float32(1.5),
        np.int16(-3),
        np.datetime64("2020-01-01"),
    ],
)
def test_rarer_types_come_back_alike(item):
    back = decode(encode(item))
    assert back == item
    assert type(back) is type(item)


@pytest.mark.parametrize(
    "array",
    [np.arange(6.0).reshape(2, 3).T, np.zeros((0, 2), "i1"), np.array(1j), np.array(["é", "ab"])],
)
def test_arrays_keep_type_and_shape_and_can_be_changed(array):
    back = decode(encode(array))
    np.testing.assert_array_equal(back, array, strict=True)
    assert back.flags.writeable


Point = namedtuple("Point", "x y")


@pytest.mark.parametrize(
    "item",
    [
        Point(1, [Point(2, 3)]),
        urlsplit("http://a/b"),
        Counter(b=1, a=1, c=0),
        OrderedDict(b=1, a=2),
        defaultdict(list, b=[1], a=[]),
        deque([2, 1], maxlen=5),
        bytearray(b"a"),
    ],
    ids=lambda item: type(item).__name__,
)
def test_the_standard_containers_keep_their_type_and_order(item):
    back = decode(encode(item))
    assert (type(back), repr(back)) == (type(item), repr(item))


@pytest.mark.parametrize(
    "base", [dict, list, tuple, set, str, bytes, int, float, Counter, Fraction]
)
def test_other_subclasses_are_refused_by_name(base):
    with pytest.raises(Unsupported, match="Mine"):
        encode([type("Mine", (base,), {})()])


def test_the_order_of_insertion_leaves_no_trace():
    assert encode({"a": 1, "b": 2}) == encode({"b": 2, "a": 1})
    assert list({0, 8}) != list({8, 0})
    assert encode({0, 8}) == encode({8, 0})


@given(st.lists(ITEMS, max_size=6), st.randoms())
def test_canonical_order_ignores_the_order_given(items, draw):
    shuffled = draw.sample(items, len(items))
    assert encode(canonical(items)) == encode(canonical(shuffled))


@pytest.mark.parametrize(
    "item", [object(), np.array([None]), np.ma.array([1]), [range(3)], defaultdict(lambda: 1)]
)
def test_other_objects_are_refused_rather_than_pickled(item):
    with pytest.raises(Unsupported):
        encode(item)


def test_a_pickle_is_only_bytes():
    payload = pickle.dumps(Counter("a"))
    assert decode(encode(payload)) == payload
    with pytest.raises(ValueError):
        decode(payload)
