import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mac.wired import field
from mac.wired.field import zero_force

PRODUCT, INVERSE = np.array(list(map(list, field.PRODUCT))), np.array(list(field.INVERSE))

# The powers of 2 modulo 0x11D, as in the log tables of QR codes and RAID 6.
POWERS = [1, 2, 4, 8, 16, 32, 64, 128, 29, 58, 116, 232, 205, 135, 19, 38, 76, 152, 45, 90]


def test_products_follow_the_published_powers_of_two():
    powers = [1]
    for _ in range(254):
        powers.append(int(PRODUCT[powers[-1], 2]))
    assert powers[:20] == POWERS
    assert sorted(powers) == list(range(1, 256))
    logs = np.arange(255)
    expected = np.array(powers)[np.add.outer(logs, logs) % 255]
    assert (PRODUCT[np.ix_(powers, powers)] == expected).all()
    assert (PRODUCT[powers, INVERSE[powers]] == 1).all()


@given(st.integers(0, 999), st.integers(1, 8))
def test_weights_reach_one_listener_and_null_the_rest(seed, listeners):
    matrix = np.random.default_rng(seed).integers(256, size=(9, 9), dtype=np.uint8)
    weights = list(zero_force(list(map(bytes, matrix[:listeners]))))
    heard = np.bitwise_xor.reduce(PRODUCT[matrix[:listeners], weights], axis=1)
    assert heard.tolist() == [1] + [0] * (listeners - 1)


def test_a_singular_draw_is_noticed():
    matrix = np.array([[3, 7], PRODUCT[9, [3, 7]]], np.uint8)
    assert not zero_force(list(map(bytes, matrix)))
