"""The slot receiver beside one that is told the true channels."""

import numpy as np
import pytest

import phy
from phy import coding
from phy.errors import BadInput
from phy.precoding import Roles
from phy.radio.scenario import draw_scenario
from phy.radio.settings import channel_settings

SENDERS = 3


def losses_db(waveform, samples=20_000, estimator="wiener", **changes):
    """The SINR lost against that receiver, and how far the reported SINR is above the real one."""
    settings = channel_settings("ideal", {"delay_spread_s": 50e-9} | changes)
    room, mcs = draw_scenario(settings, 2 * SENDERS, seed=1), coding.mcs_named("64qam-1/2")
    size, random = samples // 5, np.random.default_rng(0)
    payloads, each = [random.bytes(size) for _ in range(SENDERS)], np.eye(SENDERS)
    modem = phy.SlotModem(Roles(each, each), 1, size, mcs.name, waveform, estimator)
    sent = {at + 1: modem.modulate(at, payloads) for at in range(SENDERS)}
    noise, frequencies = room.noise_amplitude**2, waveform.carriers / waveform.fft_size
    distortion, found = 10 ** (changes.get("transmit_evm_db", -200) / 10), []
    for at, heard in enumerate(phy.propagate(room, sent, range(SENDERS + 1, 2 * SENDERS + 1))):
        got = modem.demodulate(at, heard, noise, payloads)
        middle = room.info.lead_samples + len(heard) / 2
        true = [room.frequency_response(m, SENDERS + 1 + at, frequencies, middle) for m in sent]
        powers = np.abs(true) ** 2
        ideal = powers[at] / (7 / 8 * (noise + distortion * powers.sum(axis=0)))
        boast = np.mean(abs(got.after - coding.encode(payloads[at], mcs, at)) ** 2 * got.sinr)
        lost = np.log10(1 + ideal).mean() - np.log10(1 + got.sinr / boast).mean()
        found.append((lost, np.log10(boast)))
    return 10 * np.mean(found, axis=0)


@pytest.mark.parametrize("waveform", [phy.Waveform(), phy.Waveform(512, 24)], ids=str)
@pytest.mark.parametrize(
    ("changes", "most_db"),
    [
        ({"snr_db": 8}, 0.4),
        ({"snr_db": 40}, 0.5),
        ({"transmit_evm_db": -25}, 0.5),
        ({"doppler_hz": 30}, 0.9),  # a channel fitted once would lose 7 dB
        ({"phase_walk_deg": 3}, 1.0),
    ],
    ids=str,
)
def test_little_is_lost_and_the_sinr_is_honest(waveform, changes, most_db):
    lost_db, boast_db = losses_db(waveform, **changes)
    assert -0.1 < lost_db < most_db and abs(boast_db) < 0.35


def test_smoothing_gains_most_on_a_short_burst():
    waveform = phy.Waveform(256, 16)
    assert losses_db(waveform, 3000, "least-squares")[0] > losses_db(waveform, 3000)[0] + 1.5


def test_a_users_estimator_replaces_the_built_in_one():
    assert losses_db(phy.Waveform(), 3000, lambda raw, *_: 1.2 * raw)[0] > 10


@pytest.mark.parametrize(
    ("estimate", "words"),
    [
        (lambda raw, *_: raw[1:], r"shape \(55,\)"),
        (lambda raw, *_: (raw, -1), "negative variance"),
        (lambda raw, *_: raw * np.nan, "NaN"),
        (lambda raw, *_: (0 * raw, 0), "estimator <lambda> .* only zeros"),
        (lambda raw, *_: raw / 64, "0.00024 times the power"),
        (lambda raw, *_: raw * 64, r"4.1e\+03 times the power"),
        (lambda *_: "flat", "str"),
        (lambda *_: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_an_estimators_mistakes_are_named(estimate, words):
    with pytest.raises(BadInput, match=words):
        phy.demodulate(phy.modulate(b"frame"), estimator=estimate)


def test_an_estimator_may_find_no_channel_in_noise_alone():
    modem = phy.SlotModem(Roles([[1]], [[1]]), 1, 20, estimator=lambda raw, *_: 0 * raw)
    noise = np.random.default_rng(0).normal(0, 0.5**0.5, (2000, 2)) @ [1, 1j]
    assert modem.demodulate(0, noise, noise_power=1).payload is None
