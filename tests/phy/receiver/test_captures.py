"""Real 802.11 recordings, against what a separate decoder found in them."""

import json
import zlib

import numpy as np
import pytest

from benchmarks.offset_channel import impair, white_noise
from phy.modem.inspection import inspect_recording
from phy.ofdm.preamble import LONG_START, preamble
from phy.radio.recording.reader import open_recordings
from tests.phy.receiver import legacy_wifi as wifi

NAMES = ["dot11a_6mbps.dat", "dot11a_24mbps.dat", "dot11n_19.5mbps.dat"]


def listed(shared, name):
    return json.loads((shared / "captures/expected.json").read_text())[name]


@pytest.mark.parametrize("name", NAMES)
def test_every_listed_frame_is_found(shared, name):
    with open_recordings(shared / "captures" / name, "ci16_le", 20e6) as (recording,):
        bursts = list(inspect_recording(recording))
    for frame in listed(shared, name):
        (burst,) = (b for b in bursts if abs(b.start + LONG_START - frame["ltf_start"]) <= 8)
        assert burst.cfo_hz == pytest.approx(frame["cfo_hz"], abs=3000)
    # 802.11n's second training field, 400 samples into a frame, is no burst.
    assert np.diff([burst.start for burst in bursts]).min() > 480
    assert all(burst.snr_db > 0 and burst.mcs is None for burst in bursts)


@pytest.mark.parametrize(
    ("name", "snr_db"), [*((name, 200) for name in NAMES), ("dot11a_24mbps.dat", 17)]
)
def test_every_legacy_frame_passes_its_crc(shared, name, snr_db):
    samples = wifi.read_int16(shared / "captures" / name)
    samples += samples.std() * white_noise(np.random.default_rng(0), len(samples), snr_db)
    found = list(wifi.legacy_frames(samples))
    for frame in listed(shared, name):
        if not frame["rate"].startswith("MCS"):
            start = frame["ltf_start"] - LONG_START
            near = [(f"{rate}M", len(data)) for at, rate, data in found if abs(at - start) <= 8]
            assert near == [(frame["rate"], frame["length"])]


def _legacy_symbols(data, bits, kept):
    coded = wifi.CODE.encode(data)
    coded = coded[np.resize(np.array(kept, bool), len(coded))].reshape(-1, 48 * bits)
    sent = np.empty_like(coded)
    sent[:, wifi.interleaver(bits)] = coded
    gray = sent.reshape(len(sent), 48, min(bits, 2), -1)
    binary = np.bitwise_xor.accumulate(gray, axis=-1) @ 2 ** np.arange(gray.shape[-1])[::-1]
    points = (2 * binary - (2 ** gray.shape[-1] - 1)) @ [1, 1j][: gray.shape[-2]]
    return points / {1: 1, 2: 2, 4: 10, 6: 42}[bits] ** 0.5


@pytest.mark.parametrize("rate_bits", wifi.RATES)
def test_synthetic_frames_at_every_legacy_rate(rate_bits):
    random, (rate, bits, kept) = np.random.default_rng(1), wifi.RATES[rate_bits]
    frame = random.bytes(134)
    frame += zlib.crc32(frame).to_bytes(4, "little")
    signal = [*rate_bits, 0, *(len(frame) >> np.arange(12) & 1)]
    data = np.zeros(-(-(22 + 8 * len(frame)) // (4 * rate)) * 4 * rate, int)
    data[16 : 16 + 8 * len(frame)] = np.unpackbits(np.frombuffer(frame, "u1"), bitorder="little")
    data ^= wifi.scrambler([1, 0, 1, 1, 1, 0, 1], len(data))
    head = _legacy_symbols([*signal, sum(signal) % 2, *[0] * 6], 1, wifi.HALF)
    points = np.vstack([head, _legacy_symbols(data, bits, kept)])
    spectra, waveform = np.zeros((len(points), 64), complex), wifi.WAVEFORM
    spectra[:, waveform.carriers[waveform.data_columns][wifi.LEGACY_DATA]] = points
    spectra[:, [-21, -7, 7, 21]] = waveform.pilot_cycle[: len(points)]
    symbols = np.fft.ifft(spectra)[:, np.r_[48:64, :64]] * 64 / 52**0.5
    echoed = np.convolve(np.r_[preamble(waveform), symbols.ravel()], [0.9, 0.3j, -0.2])
    assert [found[1:] for found in wifi.legacy_frames(impair(random, echoed, 26))] == [
        (rate, frame)
    ]
