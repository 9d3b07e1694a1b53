import numpy as np
import pytest

from phy.errors import BadInput
from phy.precoding import PRECODERS
from phy.precoding.limits import weights_from, within_limit
from phy.precoding.precoders import Roles

CHANNEL = np.ones((1, 2, 8), np.complex64)
ROLES = Roles(np.array([[1, 0]], np.uint8), np.array([[1]], np.uint8))


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        (None, "NoneType: return"),
        ("text", "str: return"),
        (np.zeros((2, 1, 8)), r"\(2, 1, 8\).*here \(1, 2, 8\)"),
        (np.full((1, 2, 8), np.nan), "not finite"),
        (np.ones((1, 2, 8)), "lacks the stream"),
    ],
)
def test_a_wrong_answer_is_named(answer, complaint):
    with pytest.raises(BadInput, match=complaint):
        weights_from(PRECODERS.load(lambda channel, roles: answer), CHANNEL, ROLES)


def test_a_precoder_cannot_spoil_its_arguments():
    def precode(channel, roles):
        channel *= 0
        roles.sends[:] = 0
        return channel

    weights_from(PRECODERS.load(precode), CHANNEL, ROLES)
    assert CHANNEL.all()
    assert ROLES.sends.any()


def test_strong_weights_are_scaled_together_and_weak_ones_stay():
    weights = np.array([[[3, 3], [1, 1]], [[4j, 4j], [0, 0]]], np.complex64)
    assert np.allclose(within_limit(weights), weights / 5)
    assert np.allclose(within_limit(weights, np.ones(2)), weights / 26**0.5)
    assert np.array_equal(within_limit(weights / 10), weights / 10)
