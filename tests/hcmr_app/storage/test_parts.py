import re

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hcmr_app.storage.parts import render_pairs

TEXT = st.text("a\\\t\r\ntn é")


def unescape(field):
    return re.sub(r"\\(.)", lambda m: {"t": "\t", "r": "\r", "n": "\n", "\\": "\\"}[m[1]], field)


@given(st.lists(st.tuples(TEXT, TEXT)))
def test_any_text_comes_back_unambiguously(pairs):
    text = render_pairs([key for key, _ in pairs], [value for _, value in pairs]).decode()
    assert "\r" not in text
    assert [tuple(map(unescape, line.split("\t"))) for line in text.split("\n")[:-1]] == pairs


def test_other_types_are_python_literals():
    values = [0.1, (1,), ["a", b"b"], {"b": 1, "a": None}, {3, 20}, np.eye(2, dtype="f4") / 10]
    assert render_pairs(range(6), values).decode().splitlines() == [
        "0\t0.1",
        "1\t(1,)",
        "2\t['a', b'b']",
        "3\t{'a': None, 'b': 1}",
        "4\t{3, 20}",
        "5\t[[0.1, 0.0], [0.0, 0.1]]",
    ]


def test_long_arrays_and_integers_are_written_in_full():
    assert render_pairs(["a"], [np.arange(5000)]).count(b",") == 4999
    assert render_pairs(["a"], [10**5000]) == b"a\t1" + b"0" * 5000 + b"\n"
