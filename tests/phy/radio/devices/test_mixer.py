import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from phy.radio.devices.mixer import Mixer

ORIGIN = 4 * 10**15  # as on a device that counts from 1970


@given(st.lists(st.tuples(st.integers(0, 150), st.integers(1, 50)), max_size=6), st.integers(1, 64))
def test_blocks_of_any_size_hold_the_sum_of_the_sends(sends, size):
    mixer, expected = Mixer(ORIGIN), np.zeros(200 + size, complex)
    for start, count in sends:
        samples = np.arange(1, count + 1) * 1j
        assert mixer.add(ORIGIN + start, samples)
        expected[start : start + count] += samples
    for start in range(0, 200, size):
        block, wanted = mixer.next_block(size), expected[start : start + size]
        assert np.array_equal(block, [wanted]) if wanted.any() else block is None
        assert not mixer.add(ORIGIN + start + size - 1, np.ones(1))


def test_a_repeated_signal_keeps_its_place_in_the_count_on_the_first_antenna():
    mixer = Mixer(ORIGIN + 3, antennas=2)
    mixer.repeated = np.arange(4, dtype=np.complex64)
    assert mixer.next_block(6).tolist() == [[3, 0, 1, 2, 3, 0], [0] * 6]
