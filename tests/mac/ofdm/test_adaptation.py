"""Rates, waveform and feedback follow the room. Each test fails with its mechanism off."""

import numpy as np
import pytest

from mac.ofdm.coordinator import adaptation
from mac.ofdm.node import feedback


def waveform_of(air):
    return tuple(air.link.measurements()["waveform"].values())


def test_the_outer_loop_corrects_wrong_thresholds(bench, monkeypatch):
    def delivered():
        air = bench(2, snr_db=22, link={"rate_margin_db": -3.0})
        return max([air.send([air.unicast(50_000)])[2] for _ in range(7)][-2:])

    assert delivered() > 0.9
    monkeypatch.setattr(adaptation, "LOOP_GAIN_DB", 0)
    assert delivered() < 0.6


def test_the_outer_loop_settles_at_its_target_bler():
    loop, rng, blers = adaptation.OuterLoop(), np.random.default_rng(0), []
    for _ in range(3000):
        shortfalls_db = rng.normal(2, 1, 20)  # of bursts that are lost whole, or not at all
        blers.append(np.mean(shortfalls_db > loop.offset_db))
        loop.count(200, round(200 * blers[-1]), loop.offset_db)
        loop.step()
    assert np.mean(blers[100:]) == pytest.approx(adaptation.TARGET_BLER, rel=0.1)


def test_bursts_in_flight_together_raise_the_offset_once():
    loop, offsets_db = adaptation.OuterLoop(), []
    for _ in range(3):
        loop.count(500, 500, 0.0)
        loop.step()
        offsets_db.append(loop.offset_db)
    assert 0.5 < offsets_db[0] == pytest.approx(offsets_db[2])


def test_long_echoes_get_a_long_prefix(bench):
    short, long = bench(4), bench(4, delay_spread_s=200e-9)
    fixed = bench(4, delay_spread_s=200e-9, link={"fft_size": 64, "prefix_samples": 16})
    rates = [air.goodput([air.two_transmitters(100_000)]) for air in (short, long, fixed)]
    assert waveform_of(short)[1] <= 16
    assert waveform_of(long)[1] >= 24
    assert waveform_of(fixed) == (64, 16)
    assert rates[1] > max(0.85 * rates[0], 1.3 * rates[2])


@pytest.mark.parametrize(
    ("options", "spacing"),
    [
        ({}, 56),
        ({"phase_walk_deg": 10}, 28),
        ({"doppler_hz": 100}, 14),
        ({"link": {"fft_size": 128}}, 28),
        ({"link": {"fft_size": 64, "pilot_spacing": 56}}, 14),
    ],
    ids=str,
)
def test_pilots_are_as_few_as_the_room_and_the_fft_allow(bench, options, spacing):
    air = bench(4, **options)
    for size in 50_000, 300_000:
        air.send([air.two_transmitters(size)])
    assert air.link.measurements()["pilot_spacing"] == spacing


def test_a_still_room_gains_the_carriers_that_pilots_give_up(bench):
    def goodput(seed, **link):
        air = bench(4, seed=seed, link=link)
        return air.goodput([air.two_transmitters(600_000)])

    gains = [goodput(seed) / goodput(seed, pilot_spacing=14) for seed in range(3)]
    assert np.mean(gains) == pytest.approx(55 / 52, abs=0.02)


def test_short_slots_and_restless_oscillators_get_a_short_fft(bench):
    steady, brief, restless = bench(4), bench(4), bench(4, phase_walk_deg=60)
    brief.send([brief.two_transmitters(200) for _ in range(10)])
    for air in steady, restless:
        air.send([air.two_transmitters(5000)])
        air.send([air.two_transmitters(50_000)])
    assert max(waveform_of(brief)[0], waveform_of(restless)[0]) < waveform_of(steady)[0]


@pytest.mark.parametrize(
    ("name", "at", "size"), [("fft_size", 0, 1024), ("prefix_samples", 1, 300)]
)
def test_half_of_the_waveform_may_be_given(bench, name, at, size):
    air = bench(7, link={name: size, "rate_margin_db": 2.0})
    assert min(air.send([air.broadcast(5000)]).values()) > 0.9
    assert waveform_of(air)[at] == size


def test_prediction_keeps_nulls_in_a_moving_room(bench, monkeypatch):
    def goodput():
        air = bench(7, doppler_hz=10, seed=1)
        return air.goodput([air.broadcast(200_000)])

    predicted = goodput()

    def held(histories, *_):
        _, channels, errors = zip(*(one.readings[-1] for one in histories), strict=True)
        return np.array(channels), np.array(errors)

    monkeypatch.setattr(feedback, "predict", held)
    assert predicted > 1.15 * goodput()


def test_soundings_and_steadiness_follow_the_doppler(bench):
    soundings = []
    for doppler_hz in 0, 2, 20:
        airs = [bench(7, seed=seed, doppler_hz=doppler_hz) for seed in range(3)]
        for air in airs:
            air.send([air.broadcast(100_000)])
        soundings.append(air.link.measurements()["soundings"] / air.airtime_s)
        # Clarke's correlation falls to 0.7 at 0.18 of a Doppler period.
        steady_s = np.median([air.link.steady_s for air in airs])
        assert 0.18 / steady_s == pytest.approx(doppler_hz, rel=0.5, abs=0.4)
    assert soundings[0] < soundings[1] < soundings[2] / 1.5


def test_rates_promise_what_a_long_slot_gets(bench):
    ratios = []
    for seed in range(5):
        air = bench(7, seed=seed)
        slot = air.broadcast(200_000)
        air.link.prepare()
        promised_s = 200_000 / air.link.rates([slot.shape])[0].min()
        air.send([slot])
        ratios.append(air.link.timeline[0].duration_s / promised_s)
    assert ratios == pytest.approx([1] * 5, abs=0.2)  # an MCS, and the pilots
    assert np.mean(ratios) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("link", "name"), [({"mcs": "qpsk-3/4"}, "qpsk-3/4"), ({"top_mcs": "64qam-2/3"}, "64qam-2/3")]
)
def test_the_mcs_may_be_fixed_or_capped(bench, link, name):
    air = bench(2, fading="none", link=link)
    assert air.send([air.unicast(20_000)]) == {2: 1}
    assert air.link.timeline[0].rates == (name,)


def test_total_power_is_shared_by_a_slots_senders(bench):
    sent = {}

    class Meter:
        def __init__(self, node, radio):
            self.radio = radio

        def __getattr__(self, name):
            return getattr(self.radio, name)

        def send(self, start, samples):
            sent[power] += float(np.vdot(samples, samples).real)
            return self.radio.send(start, samples)

    for power, expected in ("per-node", 2), ("total", 1):
        sent[power] = 0
        air = bench(4, link={"power": power, "mcs": "16qam-1/2"}, wrap=Meter)
        assert min(air.send([air.two_transmitters(50_000)]).values()) == 1
        mean_power = sent[power] / (air.link.timeline[0].duration_s * 20e6)
        assert mean_power == pytest.approx(expected, rel=0.04)
        assert air.link.transmit_energy() * 20e6 == pytest.approx(sent[power], rel=0.02)


def test_a_users_precoder_is_used_and_held_to_the_power_limit(bench):
    def loud_and_blind(channel, roles):
        return 100 * roles.sends[:, :, None] * np.ones(channel.shape[2])

    air, usual = bench(7, link={"precoder": loud_and_blind}), bench(7)
    assert air.goodput([air.broadcast(2000)]) < usual.goodput([usual.broadcast(2000)]) / 2
    assert air.link.transmit_energy() < 2 * air.airtime_s
