import numpy as np
import pytest
from scipy import stats

from phy.error_rate import confidence_interval, measure_error_rate, waterfall
from phy.radio.settings import PRESETS, channel_settings

WHITE = PRESETS["indoor"].without_multipath()


@pytest.mark.parametrize(("errors", "frames"), [(0, 100), (7, 100), (100, 100)])
def test_the_interval_for_a_fixed_number_of_frames_is_scipys(errors, frames):
    expected = stats.binomtest(errors, frames).proportion_ci()
    assert confidence_interval(errors, frames, False) == pytest.approx(tuple(expected))


def test_the_interval_for_a_fixed_number_of_errors_follows_the_negative_binomial():
    low, high = confidence_interval(10, 200, True)
    assert stats.nbinom.cdf(190, 10, low) == pytest.approx(0.025)
    assert stats.nbinom.sf(189, 10, high) == pytest.approx(0.025)


def test_a_point_ends_at_whichever_limit_comes_first():
    bad, good = (
        measure_error_rate("qpsk-1/2", snr, WHITE, target_errors=5, max_frames=20)
        for snr in (-1, 3)
    )
    assert (bad.frames, bad.errors, good.frames, good.errors) == (5, 5, 20, 0)


def test_the_waterfall_brackets_the_ideal_receivers_threshold():
    points = list(waterfall("64qam-3/4", WHITE, target_errors=10, max_frames=40))
    assert all((point.rate > 0.2) == (point.snr_db < 15.3) for point in points)
    assert points[0].rate == 1 and points[-1].errors == 0


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_carries_frames_and_repeats_exactly(preset):
    runs = [measure_error_rate("qpsk-1/2", 30, PRESETS[preset], max_frames=15) for _ in range(2)]
    assert runs[0] == runs[1] and runs[0].errors <= 1


def test_a_room_of_several_nodes_gives_its_first_link():
    room = channel_settings("indoor", {"path_loss_db": [[0, 60, 0], [60, 0, 0], [0, 0, 0]]})
    assert measure_error_rate("qpsk-1/2", 30, room, max_frames=3).rate == 1


@pytest.mark.parametrize("weak", ["link", "time"])
def test_frames_meet_all_the_links_and_times_of_a_channel_file(tmp_path, weak):
    gains = np.zeros((100, 3, 3, 1), complex)  # node 3 has no links, and is never drawn
    gains[:, 0, 1] = gains[:, 1, 0] = 1
    gains[np.s_[:, 1, 0] if weak == "link" else np.s_[50:]] *= 0.001
    np.savez(tmp_path / "c.npz", gains=gains, delays_s=[0], interval_s=1e-3)
    room = channel_settings("indoor", {"measured_channel": tmp_path / "c.npz"})
    point = measure_error_rate("qpsk-1/2", 10, room, payload_bytes=50, max_frames=60)
    assert 0.3 < point.rate < 0.7
