import numpy as np
import pytest

import phy
from phy.errors import BadInput
from phy.precoding.precoders import KNOWS, NULLED, WANTS, Roles
from phy.radio.scenario import draw_scenario
from phy.radio.settings import channel_settings

CROSSED = Roles(np.eye(2), [[WANTS, KNOWS], [KNOWS, WANTS]])


def room(seed=0, **changes):
    return draw_scenario(channel_settings("ideal", changes), 4, seed)


def response(scenario, waveform, sender, listener):
    return scenario.frequency_response(sender, listener, waveform.carriers / waveform.fft_size)


def exchange(scenario, modem, sizes):
    payloads = [np.random.default_rng(size).bytes(size) for size in sizes]
    sent = {at + 1: modem.modulate(at, payloads) for at in range(2)}
    return payloads, phy.propagate(scenario, sent, [3, 4])


@pytest.mark.parametrize("sizes", [(64, 16), (512, 32), (128, 32, 28), (256, 32, 56)], ids=str)
def test_subtracting_a_known_stream_leaves_the_sinr_of_the_wanted_link_alone(sizes):
    waveform = phy.Waveform(*sizes)
    scenario, sizes = room(delay_spread_s=50e-9, snr_db=25), [9000, 4000]
    modem = phy.SlotModem(CROSSED, 1, sizes, ["16qam-3/4", "qpsk-2/3"], waveform)
    payloads, heard = exchange(scenario, modem, sizes)
    noise = scenario.noise_amplitude**2
    for at in range(2):
        got = modem.demodulate(at, heard[at], noise, {1 - at: payloads[1 - at]})
        assert got.payload == payloads[at]
        true = response(scenario, waveform, at + 1, at + 3)
        assert np.mean(abs(got.heard.channels[at] - true) ** 2) < 0.1 * noise
        ideal_db = np.mean(10 * np.log10(abs(true) ** 2 / (7 / 8 * noise)))
        assert np.mean(10 * np.log10(got.sinr)) == pytest.approx(ideal_db, abs=0.6)
        assert np.median(abs(got.before - got.after)) > 0.3
        wrong = {1 - at: bytes(sizes[1 - at])}
        assert modem.demodulate(at, heard[at], noise, wrong).payload is None


def test_inverting_the_channel_nulls_each_stream_at_the_other_listener():
    scenario, waveform = room(snr_db=40), phy.Waveform()
    channel = [[response(scenario, waveform, m, k)[0] for m in (1, 2)] for k in (3, 4)]
    inverse = np.linalg.inv(channel).T[:, :, None]
    roles = Roles(np.ones((2, 2)), [[WANTS, NULLED], [NULLED, WANTS]])
    for weights, works in (inverse / np.linalg.norm(inverse), True), (0.7, False):
        modem = phy.SlotModem(roles, weights, 500, "64qam-3/4")
        payloads = [bytes(500), bytes(range(250)) * 2]
        sent = {at + 1: modem.modulate(at, payloads) for at in range(2)}
        heard = phy.propagate(scenario, sent, [3, 4])
        got = [modem.demodulate(at, heard[at], 1e-4).payload for at in range(2)]
        assert (got == payloads) == works


def test_nodes_may_differ_in_their_antennas_and_each_sends_unit_power():
    scenario, payloads = room(snr_db=40, antennas=[2, 1, 3, 1]), [b"one", b"two", b"three"]
    roles = Roles([[1, 0], [1, 0], [0, 1]], [[WANTS, KNOWS], [WANTS, KNOWS], [NULLED, WANTS]])
    modem = phy.SlotModem(roles, np.eye(3)[:, :, None], [3, 3, 5], antennas=[2, 1])
    sent = {at + 1: modem.modulate(at, payloads) for at in range(2)}
    training = [abs(samples[..., 16:80]) ** 2 for samples in sent.values()]
    assert [each.sum() / 64 for each in training] == pytest.approx([1, 1], abs=0.05)
    heard = phy.propagate(scenario, sent, [3, 4])
    got = [modem.demodulate(at, heard[at], 1e-4, payloads) for at in range(2)]
    assert [each.payload for each in got] == [b"onetwo", b"three"]
    assert [each.channels.shape for each in got[0].heard] == [(3, 56)] * 3


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda _: phy.SlotModem(Roles([[1]], [[KNOWS]]), 1, 3), "at least one"),
        (lambda _: phy.SlotModem(CROSSED, 1, 3, antennas=5), "1 to 4"),
        (lambda _: phy.SlotModem(CROSSED, np.ones((2, 2, 1)), 3, antennas=2), r"\(2, 4, 56\)"),
        (lambda _: phy.propagate(room(antennas=2), {1: [1j]}, [2]), "2 rows"),
        (lambda _: phy.SlotModem(CROSSED, np.ones((2, 2, 64)), 3), r"\(2, 2, 56\)"),
        (lambda _: phy.SlotModem(CROSSED, 1, [3, 0]), "above 0"),
        (lambda modem: modem.modulate(2, [b"abc"] * 2), "from 0 to 1"),
        (lambda modem: modem.modulate(0, [b"ab"]), "needs 3 bytes"),
        (lambda modem: modem.demodulate(0, np.zeros(9999, complex), 1), "stream 1 needs"),
        (lambda modem: modem.demodulate(0, np.zeros(99, complex), 1), "samples"),
        (lambda modem: modem.demodulate(0, np.zeros(9999, complex), 0), "noise_power"),
        (lambda _: phy.propagate(room(), {0: [1j]}, [1]), "no node 0"),
    ],
)
def test_mistakes_are_named(call, words):
    with pytest.raises(BadInput, match=words):
        call(phy.SlotModem(CROSSED, 1, 3))
