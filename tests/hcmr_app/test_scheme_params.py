"""`[scheme_params]` are the keyword arguments of a user's scheme."""

import pytest

from hcmr_app import BadInput
from hcmr_app.settings import scheme_parameters, settings_from

RING = """
from fractions import Fraction

def place(shares, copies: int = 2):
    nodes = len(shares)
    for first in range(nodes):
        yield {(first + step) % nodes + 1 for step in range(copies)}, Fraction(1, nodes)
"""


@pytest.fixture
def ring(write):
    return write("ring.py", RING)


@pytest.mark.parametrize(("given", "t"), [({}, "2"), ({"copies": 5}, "5"), ({"copies": "3"}, "3")])
def test_a_parameter_is_converted_and_reaches_the_scheme(wired, prose, counts, ring, given, t):
    result = wired("wordcount", prose, scheme=ring, scheme_params=given)
    assert (result.pairs(), result.report["redundancy"]) == (counts, t)
    assert wired("wordcount", prose, **result.report["settings"]).report["redundancy"] == t


@pytest.mark.parametrize(
    ("given", "message"),
    [({"copy": 3}, "Did you mean 'copies'"), ({"copies": 2.5}, "copies must be int")],
)
def test_a_wrong_parameter_is_named(ring, given, message):
    with pytest.raises(BadInput, match=message):
        settings_from({"scheme": ring, "scheme_params": given})


def test_a_built_in_scheme_takes_none(ring):
    assert scheme_parameters(settings_from({"scheme": ring}).scheme) == {"copies"}
    with pytest.raises(BadInput, match=r"hcmr takes no parameters.*scheme_params\.copies"):
        settings_from({"scheme_params.copies": 3})
