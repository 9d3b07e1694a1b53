"""Each of the coordinator's rules of thumb, beside a link that goes without it."""

from itertools import takewhile

import numpy as np
import pytest

from mac.ofdm import link
from mac.ofdm.coordinator import csi, numerology, scheduler
from mac.ofdm.node import feedback
from mac.slots import Slot, Stream
from phy.coding import mcs_named


def bits(name):
    return float(mcs_named(name).bits_per_symbol * mcs_named(name).code_rate)


def observed(bench, nodes=7, **room):
    air = bench(nodes, **room)
    air.link.observe()
    return air


@pytest.mark.parametrize(
    ("module", "name", "off"), [(numerology, "YOUTH", (1e3, 1e3)), (csi, "UNKNOWN_LIFETIME", 1e9)]
)
def test_nulls_are_renewed_soon_while_the_doppler_is_unknown(bench, monkeypatch, module, name, off):
    def goodput():
        airs = (bench(7, doppler_hz=30, seed=seed) for seed in range(3))
        return np.mean([air.goodput([air.broadcast(60_000)]) for air in airs])

    usual = goodput()
    monkeypatch.setattr(module, name, off)
    assert usual > 2 * goodput()


def test_superframes_shorten_as_the_room_moves_even_without_nulls(bench, monkeypatch):
    def samples(doppler_hz, has_nulls):
        air = observed(bench, 4, doppler_hz=doppler_hz)
        return air.link._numerology.pace(has_nulls).superframe_samples

    assert samples(30, False) < samples(3, False) / 2
    near_best = samples(3, True)
    monkeypatch.setattr(numerology, "NEAR_BEST", (1, 1))
    assert near_best < 0.8 * samples(3, True)


def test_old_csi_costs_a_lone_sender_headroom_and_nulls_more_than_holding_does(bench):
    air = observed(bench, doppler_hz=10)
    known, waveform, shape = air.link._csi, air.link._air.waveform, air.unicast(9).shape
    known.times += 20_000  # as if predicted for 1 ms after the probe
    fresh, old = (
        air.link._adaptation.forecast(shape, waveform, known.times.max() + age, 0, 0)
        for age in (0, 200_000)
    )
    assert 0.4 < fresh.reach_db[0] - old.reach_db[0] < 2

    known.errors[:] = (known.estimates.doppler * 20_000) ** 2
    error = known.errors_at(fresh.cast.links, known.times.max() + 20_000).item()
    assert error == pytest.approx(4 * known.errors.max(), rel=0.1)  # holding alone would give 2


def test_a_short_pass_and_a_retry_take_safer_rates(bench, monkeypatch):
    def rate(size, attempt=0):
        airs = [
            bench(2, snr_db=20, fading="none", link={"rate_margin_db": x}) for x in (0, 0.7, 1.4)
        ]
        for air in airs:
            air.send([air.unicast(size)], attempt=attempt)
        return np.mean([bits(air.link.timeline[0].rates[0]) for air in airs])

    short, long, retry = rate(4000), rate(60_000), rate(60_000, attempt=3)
    assert max(short, retry) < 0.95 * long
    monkeypatch.setattr(scheduler, "HASTE_DB", 0)
    assert rate(4000) > 1.05 * short


def test_a_stream_with_time_to_spare_takes_a_safer_rate(bench):
    air = bench(4, fading="none")
    long, short = air.piece(3, [1, 4], 20_000), air.piece(4, [2, 3], 5_000)
    air.send([Slot((Stream((1,), (long,)), Stream((2,), (short,))))])
    fast, safe = map(bits, air.link.timeline[0].rates)
    assert fast / 4 <= safe < fast / 3


def test_a_passs_short_end_needs_no_command_of_its_own(bench, monkeypatch):
    def messages():
        airs = [bench(4) for _ in range(5)]
        for air, count in zip(airs, range(12, 22, 2), strict=True):
            air.send([air.two_transmitters(2000) for _ in range(count)])
        return sum(air.control.message_count for air in airs)

    usual = messages()
    monkeypatch.setattr(scheduler, "SHORT_END_SAMPLES", 0)
    assert messages() > usual


def test_links_are_probed_twice_before_they_null_in_a_moving_room(bench, monkeypatch):
    def probes_before_a_request():
        air, soundings = observed(bench, doppler_hz=10), []
        expect = air.link._csi.expect
        air.link._csi.expect = lambda at, one: (soundings.append(one.sounding), expect(at, one))
        air.send([air.broadcast(150_000), air.broadcast(80_000, senders=(2, 3))])
        before = takewhile(lambda one: all(3 not in r.senders for r in one.requests), soundings)
        return sum(3 in probe.senders for one in before for probe in one.probes)

    assert probes_before_a_request() == 1
    monkeypatch.setattr(scheduler, "LATER", 0)
    assert probes_before_a_request() == 0


def test_feedback_is_no_finer_than_its_prediction(bench, monkeypatch):
    def feedback_samples():
        air = observed(bench, doppler_hz=40, snr_db=40)
        air.send([air.broadcast(40_000)])
        return air.link._csi.renewal_samples / air.link.measurements()["soundings"]

    usual = feedback_samples()
    monkeypatch.setattr(feedback, "PREDICTION_SHARE", 0)
    assert feedback_samples() > 1.08 * usual


def test_a_scheme_that_replans_is_shown_idle_links_too(bench, monkeypatch):
    def oldest_s():
        air = observed(bench, 4, doppler_hz=20)
        air.send([air.unicast(600_000)], is_stale=lambda waiting: False)
        return air.link.now_s - air.link._csi.times[4, 3] / 20e6

    assert oldest_s() < 0.015
    monkeypatch.setattr(link, "VIEWS_WHILE_STEADY", 1e-6)
    assert oldest_s() > 0.025
