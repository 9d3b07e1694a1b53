import subprocess
import sys
import tracemalloc
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import phy
from benchmarks.offset_channel import impair, white_noise
from phy.coding.mcs import MCS_TABLE
from phy.errors import BadInput
from phy.modem.frames import MAX_PAYLOAD_BYTES
from phy.ofdm.symbols import Alignment, analyze


@pytest.fixture
def random():
    return np.random.default_rng(0)


def payloads(capture, **options):
    return [frame.payload for frame in phy.demodulate(capture, **options)]


def fed(pieces):
    receiver = phy.Receiver()
    return [frame for piece in pieces for frame in receiver.feed(piece)] + receiver.finish()


def losses(random, mcs, spoil, frames=40, size=1000):
    sent = (random.bytes(size) for _ in range(frames))
    return sum(payloads(spoil(phy.modulate(payload, mcs))) != [payload] for payload in sent)


@given(st.binary(max_size=2000), st.sampled_from(MCS_TABLE))
def test_a_frame_describes_itself(payload, mcs):
    samples = phy.modulate(payload, mcs=mcs.name)
    assert samples.dtype == np.complex64
    assert np.mean(abs(samples) ** 2) == pytest.approx(1, abs=1e-4)
    (frame,) = phy.demodulate(samples)
    assert (frame.payload, frame.mcs, frame.start) == (payload, mcs.name, 0)


@pytest.mark.parametrize(
    ("mcs", "ideal_db"),
    [("qpsk-1/2", 0.8), ("16qam-1/2", 6.2), ("64qam-3/4", 15.3), ("256qam-5/6", 22.3)],
)
def test_the_receiver_is_within_half_a_decibel_of_ideal(random, mcs, ideal_db):
    assert losses(random, mcs, lambda x: impair(random, x, ideal_db + 0.5), frames=100) <= 10


@pytest.mark.parametrize(("mcs", "snr_db"), [("qpsk-1/2", 3), ("256qam-5/6", 28)])
def test_long_frames_follow_the_clock_and_measure_it(random, mcs, snr_db):
    payload = random.bytes(60_000)
    (frame,) = phy.demodulate(impair(random, phy.modulate(payload, mcs), snr_db, 1.5e6, 100))
    assert frame.payload == payload
    assert abs(frame.clock_error_ppm) == pytest.approx(100, abs=1)
    assert abs(frame.cfo_cycles_per_sample) == pytest.approx(0.075, abs=1e-6)
    assert frame.snr_db == pytest.approx(snr_db, abs=1)


@pytest.mark.parametrize("offset_hz", [0, 100e3, 312.5e3, 1e6])
def test_strong_dc_is_removed_wherever_it_falls(random, offset_hz):
    assert not losses(random, "256qam-5/6", lambda x: impair(random, x, 26, offset_hz) + 3 - 2j)


def test_a_weak_carrier_costs_only_the_carriers_it_hits(random):
    def spoil(samples):
        samples = impair(random, samples, 25)
        return samples + 0.1 * np.exp(1j * random.uniform(-3, 3) * np.arange(len(samples)))

    assert losses(random, "16qam-3/4", spoil) <= 1


def test_phase_noise_is_tracked(random):
    def spoil(samples):
        walk = np.cumsum(random.normal(0, np.radians(2) / 80**0.5, len(samples)))
        return impair(random, samples * np.exp(1j * walk), 25)

    assert not losses(random, "64qam-3/4", spoil, frames=20, size=4000)


@pytest.mark.parametrize("echo", [[0, 0.9], [0] * 7 + [0.7j], [0.5] * 9, [0] * 11 + [0.3]])
def test_echoes_are_equalised(random, echo):
    assert not losses(random, "16qam-1/2", lambda x: impair(random, np.convolve(x, [1, *echo]), 25))


@pytest.mark.parametrize("shape", [(64, 8), (128, 16), (256, 64), (1024, 32), (256, 16, 56)])
def test_other_waveforms(random, shape):
    waveform, payload = phy.Waveform(*shape), random.bytes(5000)
    capture = impair(random, phy.modulate(payload, "16qam-1/2", waveform), 12)
    assert payloads(capture, waveform=waveform) == [payload]


def test_frames_back_to_back_at_unequal_strengths_and_any_scale(random):
    sent = [random.bytes(random.integers(400)) for _ in range(60)]
    frames = [
        phy.modulate(data, MCS_TABLE[at % 20]) * 10 ** random.random()
        for at, data in enumerate(sent)
    ]
    capture = impair(random, np.concatenate(frames), 35)
    for scale in (1e-12, 1, 1e12):
        assert payloads(capture * scale) == sent


@pytest.mark.parametrize("snr_db", [2, 200])
def test_every_split_gives_the_same_frames(random, snr_db):
    capture = impair(random, np.r_[phy.modulate(b"one"), phy.modulate(b"two")], snr_db)
    whole = [(frame.payload, frame.start) for frame in phy.demodulate(capture)]
    assert [payload for payload, _ in whole] == [b"one", b"two"]
    for pieces in [*(np.split(capture, [cut]) for cut in range(len(capture))), capture[:, None]]:
        assert [(frame.payload, frame.start) for frame in fed(pieces)] == whole


def test_the_caller_may_reuse_its_buffer(random):
    capture, buffer = impair(random, phy.modulate(bytes(3000)), 20), np.empty(1000, np.complex64)

    def pieces():
        for first in range(0, len(capture), 1000):
            count = len(capture[first : first + 1000])
            buffer[:count] = capture[first : first + count]
            yield buffer[:count]

    assert [frame.payload for frame in fed(pieces())] == [bytes(3000)]


def test_memory_stays_bounded(random):
    piece, receiver = impair(random, np.pad(phy.modulate(bytes(500)), 5000), 20), phy.Receiver()
    receiver.feed(piece)
    tracemalloc.start()
    count = sum(len(receiver.feed(piece)) for _ in range(200))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 200 and peak < 10 * piece.nbytes


@pytest.mark.parametrize("damage", [0, 1e30, np.nan, np.inf])
@pytest.mark.parametrize("place", [100, 250, 400, 600, 2000])
def test_a_damaged_frame_is_never_wrong_and_spares_its_neighbours(damage, place):
    frames = [phy.modulate(bytes([number]) * 500) for number in range(3)]
    frames[1][place : place + 1500] = damage
    assert payloads(np.concatenate(frames)) == [bytes(500), b"\2" * 500]


def test_a_cut_frame_does_not_swallow_the_next():
    capture = np.r_[phy.modulate(bytes(50_000))[:3000], phy.modulate(b"next")]
    assert payloads(capture) == [b"next"]


def test_halves_of_two_frames_do_not_make_one():
    """Blocks of bpsk-2/3 end with the 486th OFDM symbol, so that every block here is intact."""
    first, second = (phy.modulate(bytes([number]) * 4000, "bpsk-2/3") for number in (1, 2))
    cut = 320 + (6 + 486) * 80
    assert payloads(np.r_[first[:cut], second[cut:]]) == []


@pytest.mark.parametrize(("mcs", "digest"), [("qpsk-1/2", 2839053933), ("256qam-5/6", 2519597820)])
def test_the_format_that_recordings_hold_does_not_change(mcs, digest):
    samples = phy.modulate(bytes(range(250)), mcs)
    grid = analyze(phy.Waveform(), samples, Alignment(320), (len(samples) - 320) // 80)
    assert zlib.crc32((grid.view(np.float32) < -0.02).tobytes()) == digest


def test_nothing_comes_from_noise_or_silence(random):
    for capture in (white_noise(random, 2_000_000, 0), np.zeros(5000, complex), [], [1j]):
        assert phy.demodulate(capture) == []


def test_bad_input_is_explained():
    with pytest.raises(BadInput, match="encode it"):
        phy.modulate("text")
    with pytest.raises(BadInput, match="several frames"):
        phy.modulate(bytes(MAX_PAYLOAD_BYTES + 1))
    for capture in (np.zeros(100, np.int16), np.zeros((2, 100), complex), b"bytes"):
        with pytest.raises(BadInput, match="one-dimensional complex"):
            phy.demodulate(capture)


def test_importing_the_package_loads_no_numpy():
    program = "import sys, phy, phy.coding.mcs; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
