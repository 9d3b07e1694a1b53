"""Files of paths, as NumPy, MATLAB, Sionna and QuaDRiGa save them."""

from itertools import permutations

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy.io import savemat

from phy.errors import BadInput
from phy.radio.scenario import described_node_count, draw_scenario
from phy.radio.settings import channel_settings
from phy.radio.sim.medium import SimMedium

RATE_HZ = 20e6
BAND = np.arange(-28, 29) / 64
DELAYS_S = np.array([0, 35e-9, 120e-9, 400e-9])


def random_gains(*shape):
    return 1e-4 * np.random.default_rng(0).standard_normal((*shape, 2)).view(complex)[..., 0]


def as_matlab_holds(array):
    """At least two axes, and no last axis of length 1 beyond those."""
    array = np.atleast_2d(array)
    while array.ndim > 2 and array.shape[-1] == 1:
        array = array[..., 0]
    return array


def save_v73(path, arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            array = np.ascontiguousarray(as_matlab_holds(array).T)
            if not array.size:
                file.create_dataset(name, data=np.uint64(array.shape)).attrs["MATLAB_empty"] = 1
                continue
            if array.dtype.kind == "U":
                file[name] = array.view(np.uint32).astype(np.uint16)
                file[name].attrs["MATLAB_class"] = np.bytes_("char")
                continue
            pairs = array.dtype.kind == "c"
            file[name] = array.view([("real", float), ("imag", float)]) if pairs else array
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save_v7(path, arrays):
    savemat(path, {k: as_matlab_holds(v) for k, v in arrays.items()}, do_compression=True)


SAVERS = {
    "plain.npz": lambda path, arrays: np.savez(path, **arrays),
    "compressed.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
    "V7.MAT": save_v7,
    "v73.mat": save_v73,
}


def load(folder, name="plain.npz", nodes=3, preset="ideal", **arrays):
    SAVERS[name](folder / name, arrays)
    settings = channel_settings(preset, {"measured_channel": folder / name, "snr_db": 200})
    return draw_scenario(settings, nodes, seed=0)


def responses(gains, delays_s):
    """[..., frequency], straight from the definition."""
    turns = np.exp(-2j * np.pi * BAND * RATE_HZ * np.asarray(delays_s)[..., None])
    return np.sum(gains[..., None] * turns, axis=-2)


def assert_same_links(truth, expected, interval_s=1e-3):
    """`expected` is [snapshot, sender, listener, frequency] on any scale."""
    links = ~np.eye(truth.node_count, dtype=bool)
    expected = expected / np.sqrt(np.mean(np.abs(expected[:, links]) ** 2))
    for n, snapshot in enumerate(expected):
        for i, j in np.argwhere(links):
            got = truth.frequency_response(i + 1, j + 1, BAND, n * interval_s * RATE_HZ)
            np.testing.assert_allclose(got, snapshot[i, j], atol=1e-5)


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("paths", [1, 3, 4])
@pytest.mark.parametrize("times", [(), (1,), (3,), (5,)])
@pytest.mark.parametrize("delay_axes", [1, 3, 4])
def test_every_shape_and_format_gives_the_files_links(tmp_path, name, paths, times, delay_axes):
    gains = random_gains(*times, 3, 3, paths)
    delays_s = np.random.default_rng(1).uniform(0, 3e-7, gains.shape[-delay_axes:])
    timing = {"interval_s": 1e-3} if times else {}
    if (name.lower()[-3:], paths, times, delay_axes) == ("mat", 1, (3,), 4):
        with pytest.raises(BadInput, match="could be"):
            load(tmp_path, name, gains=gains, delays_s=delays_s, **timing)
        return
    truth = load(tmp_path, name, gains=gains, delays_s=delays_s, **timing)
    assert described_node_count(truth.settings) == 3
    assert_same_links(truth, responses(gains, delays_s).reshape(-1, 3, 3, len(BAND)))


@pytest.mark.parametrize("name", ["plain.npz", "V7.MAT"])
@pytest.mark.parametrize("paths", [1, 4])
@pytest.mark.parametrize("times", [(), (5,)])
@pytest.mark.parametrize("delays_of", ["paths", "nodes", "antennas"])
def test_a_file_with_antennas_sets_them_and_zeros_pad_them(tmp_path, name, paths, times, delays_of):
    gains = random_gains(*times, 3, 3, 2, 2, paths)
    gains[..., 2, :, 1, :, :] = gains[..., :, 2, :, 1, :] = 0  # node 3 has one
    shape = {"paths": (), "nodes": (3, 3), "antennas": (3, 3, 2, 2)}[delays_of]
    delays_s = np.random.default_rng(1).uniform(0, 3e-7, (*shape, paths))
    timing = {"interval_s": 1e-3} if times else {}
    truth = load(tmp_path, name, gains=gains, delays_s=delays_s, **timing)
    assert [len(ports) for ports in truth.ports.values()] == [2, 2, 1]
    delays_s = delays_s[:, :, None, None] if delays_of == "nodes" else delays_s
    expected = responses(gains, delays_s).reshape(-1, 3, 3, 2, 2, len(BAND))
    links = {
        (i, j): expected[:, i, j, : 2 - i // 2, : 2 - j // 2] for i, j in permutations(range(3), 2)
    }
    scale = np.sqrt(np.mean([np.mean(np.abs(link) ** 2) for link in links.values()]))
    for (i, j), link in links.items():
        got = truth.frequency_response(i + 1, j + 1, BAND, (len(link) - 1) * 1e-3 * RATE_HZ)
        np.testing.assert_allclose(got, link[-1] / scale, atol=1e-5)


def test_settings_may_take_fewer_of_a_files_antennas_but_no_more(tmp_path):
    whole = load(tmp_path, gains=random_gains(3, 3, 2, 2, 4), delays_s=DELAYS_S)
    fewer = draw_scenario(replace(whole.settings, antennas=(2, 1, 1)), 3, seed=0)
    assert (
        fewer.frequency_response(1, 2, BAND) == whole.frequency_response(1, 2, BAND)[:, :1]
    ).all()
    one = {"measured_channel": whole.settings.measured_channel, "antennas": 1}
    assert draw_scenario(channel_settings("ideal", one), 3, seed=0).info.antennas == 1
    with pytest.raises(BadInput, match="node 1 3, but measured_channel has paths for 2"):
        draw_scenario(replace(whole.settings, antennas=3), 3, seed=0)
    for antennas in ((2, 1), (5, 5)):
        with pytest.raises(BadInput, match="same 1 to 4"):
            load(tmp_path, gains=random_gains(3, 3, *antennas, 4), delays_s=DELAYS_S)


def test_a_long_flight_is_taken_out_of_all_a_nodes_antennas_alike(tmp_path):
    gains, delays_s = random_gains(3, 3, 2, 2, 4), np.tile(DELAYS_S, (3, 3, 2, 2, 1))
    delays_s[:, :, 1] += 20e-9
    near = load(tmp_path, gains=gains, delays_s=delays_s)
    far = load(
        tmp_path, "compressed.npz", gains=gains, delays_s=delays_s + 5e-6
    ).without_long_flights()
    assert far.frequency_response(1, 2, BAND) == pytest.approx(near.frequency_response(1, 2, BAND))


def test_sionnas_padding_and_whatever_is_on_the_diagonal_are_ignored(tmp_path):
    gains = random_gains(3, 3, 4).astype(np.complex64)
    delays_s = np.tile(DELAYS_S, (3, 3, 1)).astype(np.float32)
    gains[0, 1, 2:], delays_s[0, 1, 2:] = 0, -1
    gains[2, 0], delays_s[2, 0] = 0, -1  # a link with no path at all
    expected = responses(gains, DELAYS_S)[None]
    gains[1, 1], delays_s[1, 1], gains[2, 2] = np.nan, np.nan, np.inf
    truth = load(tmp_path, preset="office", gains=gains, delays_s=delays_s, notes=[{}])
    assert_same_links(truth, expected)


@pytest.mark.parametrize("name", SAVERS)
def test_an_empty_interval_is_none_and_text_is_no_number(tmp_path, name):
    still = random_gains(1, 3, 3, 4)
    truth = load(tmp_path, name, gains=still, delays_s=DELAYS_S, interval_s=np.zeros((0, 0)))
    assert_same_links(truth, responses(still, DELAYS_S))
    with pytest.raises(BadInput, match="interval_s"):
        load(tmp_path, name, gains=random_gains(2, 3, 3, 4), delays_s=DELAYS_S, interval_s="5")


def test_one_snapshots_delays_serve_a_whole_series(tmp_path):
    gains, delays_s = random_gains(5, 3, 3, 4), np.tile(DELAYS_S, (1, 3, 3, 1))
    truth = load(tmp_path, "V7.MAT", gains=gains, delays_s=delays_s, interval_s=1e-3)
    assert_same_links(truth, responses(gains, DELAYS_S))
    assert truth.links[1, 2].duration == pytest.approx(4e-3 * RATE_HZ)


def test_a_file_that_is_saved_again_is_read_again(tmp_path):
    for paths in (2, 4):
        gains = random_gains(3, 3, paths)
        truth = load(tmp_path, gains=gains, delays_s=DELAYS_S[:paths])
        assert_same_links(truth, responses(gains, DELAYS_S[:paths])[None])


def hear_tone(truth, start, count):
    medium = SimMedium(truth)
    medium.send(
        2, start - 100, np.exp(2j * np.pi * BAND[50] * np.arange(start - 100, start + count + 100))
    )
    medium.capture(1, start, count)
    heard = medium.collect(1, start + count)[0].samples
    return heard * np.exp(-2j * np.pi * BAND[50] * np.arange(start, start + count))


@given(st.floats(500, 5000), st.booleans())
def test_the_medium_goes_straight_from_snapshot_to_snapshot(tmp_path_factory, interval, drifting):
    gains = np.exp(1j * np.linspace(0, 1, 20))[:, None, None, None] * random_gains(3, 3, 4)
    delays_s = DELAYS_S + drifting * np.linspace(0, 60e-9, gains.size).reshape(gains.shape)
    arrays = {"gains": gains, "delays_s": delays_s, "interval_s": interval / RATE_HZ}
    heard = hear_tone(load(tmp_path_factory.mktemp("series"), **arrays), 4000, 5000)
    snapshots = responses(gains, delays_s)
    scale = np.sqrt(np.mean(np.abs(snapshots[:, ~np.eye(3, dtype=bool)]) ** 2))
    times = np.arange(4000, 9000)
    expected = np.interp(times, interval * np.arange(20), snapshots[:, 1, 0, 50] / scale)
    np.testing.assert_allclose(heard, expected, atol=5e-3)


def test_a_series_shorter_than_the_airtime_says_so(tmp_path):
    truth = load(tmp_path, gains=random_gains(3, 3, 3, 4), delays_s=DELAYS_S, interval_s=1e-3)
    with pytest.raises(BadInput, match=r"plain.npz ends after 0.002 s, and is shorter than"):
        hear_tone(truth, 4000, 41_000)


def test_a_series_outlasts_any_gaps_by_turning_round_at_its_ends_and_says_so(tmp_path):
    truth = load(tmp_path, gains=random_gains(3, 3, 3, 4), delays_s=DELAYS_S, interval_s=1e-3)
    medium, hour = SimMedium(truth), 3600 * 20_000_000
    for start, place, noted in [(4000, 4000, 0), (50_000, 30_000, 1), (hour + 9000, 9000, 1)]:
        for sender in (2, 3):  # at once, which counts once towards the airtime
            medium.send(sender, start - 100, np.full(10_000, sender == 2, np.complex64))
        medium.capture(1, start, 1)
        (heard,) = medium.collect(1, start + 10_000)
        expected = truth.frequency_response(2, 1, 0, place)
        assert heard.samples[0] == pytest.approx(expected, abs=0.02)
        assert ["played backwards" in note for note in medium.notes()] == [True] * noted


@pytest.mark.parametrize("times", [(), (2,)])
@pytest.mark.parametrize("longest_s", [8e-6, 2e-3])
def test_a_job_takes_out_long_flights_and_says_so(tmp_path, times, longest_s):
    gains, flights_s = random_gains(*times, 3, 3, 4), np.linspace(0, longest_s, 9).reshape(3, 3, 1)
    arrays = {"gains": gains, "delays_s": flights_s + DELAYS_S, "interval_s": 1e-3}
    room = load(tmp_path, **arrays).without_long_flights()
    expected = responses(gains, DELAYS_S).reshape(-1, 3, 3, len(BAND))
    assert_same_links(room, expected)
    assert f"up to {7 / 8 * longest_s * 1e6:.3g} µs" in SimMedium(room).notes()[0]


def test_flights_within_a_room_stay_and_a_silent_link_has_none(tmp_path):
    gains = random_gains(3, 3, 4) * (np.arange(3) > 0)[:, None]
    truth = load(tmp_path, gains=gains, delays_s=DELAYS_S + 200e-9)
    assert truth.without_long_flights() is truth


def with_nan(array, place):
    array = array.copy()
    array[place] = np.nan
    return array


GAINS = random_gains(3, 3, 4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"gains": None, "a": GAINS}, "holds delays_s, a but no gains"),
        ({"gains": GAINS[:2]}, r"shape \(2, 3, 4\); it must be \[sender, listener, path\]"),
        ({"gains": random_gains(3, 1, 3, 1, 4, 1)}, r"gains has the shape \(3, 1, 3, 1, 4, 1\)"),
        ({"gains": random_gains(3, 3, 4, 9), "interval_s": 1}, "gains has the shape"),
        ({"gains": random_gains(4, 4, 4)}, "describes 4 nodes but the run has 3"),
        ({"gains": with_nan(GAINS, (0, 2, 1))}, "NaN .* from node 1 to node 3, in path 2"),
        ({"gains": 0 * GAINS}, "every gain"),
        ({"gains": "text"}, "plain array of numbers"),
        ({"gains": np.array([GAINS, GAINS[:2], None], object)}, "Python objects"),
        ({"gains": random_gains(5, 3, 3, 4)}, "needs interval_s"),
        ({"gains": random_gains(5, 3, 3, 4), "interval_s": np.arange(5)}, "one positive number"),
        ({"delays_s": DELAYS_S[:3]}, r"delays_s has the shape \(3,\)"),
        ({"delays_s": with_nan(DELAYS_S, 1)}, "delays_s is NaN"),
        ({"delays_s": DELAYS_S - 1e-8}, "negative delay"),
        *(({"delays_s": DELAYS_S * unit}, "unit is seconds") for unit in (1e9, 1e6, 1e3, 1e-9)),
    ],
)
def test_unusable_arrays_say_why(tmp_path, changes, message):
    arrays = {"gains": GAINS, "delays_s": DELAYS_S} | changes
    with pytest.raises(BadInput, match=message):
        load(tmp_path, **{name: value for name, value in arrays.items() if value is not None})


@pytest.mark.parametrize("name", SAVERS)
def test_a_missing_empty_cut_or_foreign_file_says_so(tmp_path, name):
    file = tmp_path / name
    settings = channel_settings("indoor", {"measured_channel": file})
    with pytest.raises(BadInput, match="cannot read"):
        draw_scenario(settings, 3, seed=0)
    SAVERS[name](file, {"gains": GAINS, "delays_s": DELAYS_S})
    for content in (file.read_bytes()[:600], b"", b"# Created by Octave\n# name: gains\n" * 9):
        file.write_bytes(content)
        with pytest.raises(BadInput, match=r"not a whole|damaged"):
            draw_scenario(settings, 3, seed=0)


def test_the_public_measured_links_load_as_they_are(shared):
    file = shared / "channels" / "measured_links.npz"
    truth = draw_scenario(channel_settings("indoor", {"measured_channel": file}), 7, seed=0)
    with np.load(file) as saved:
        assert_same_links(truth, responses(saved["gains"], saved["delays_s"])[None])
