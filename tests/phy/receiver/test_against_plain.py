"""The tuned receiver beside the plain one, in the paper's slot of four listeners."""

import numpy as np
import pytest

import phy
from phy import coding
from phy.ofdm import lay_out
from phy.precoding import KNOWS, NULLED, WANTS, Roles, precode
from phy.radio.scenario import draw_scenario
from phy.radio.settings import channel_settings
from tests.phy.receiver import plain_receiver

PAIR = np.array([[WANTS, NULLED], [NULLED, WANTS]])
ROLES = Roles(
    np.ones((4, 2)), np.block([[PAIR, np.full((2, 2), KNOWS)], [np.full((2, 2), KNOWS), PAIR]])
)
MCS = coding.mcs_named("16qam-1/2")


def both_receivers(waveform, seed, changes):
    """For each listener: the symbols sent, and each receiver's symbols and SINRs."""
    room = draw_scenario(channel_settings("ideal", {"delay_spread_s": 40e-9} | changes), 6, seed)
    frequencies, random = waveform.carriers / waveform.fft_size, np.random.default_rng(seed)
    truth = [[room.frequency_response(m, k, frequencies) for m in (1, 2)] for k in (3, 4, 5, 6)]
    weights = precode(np.array(truth) / room.noise_amplitude, ROLES)
    weights[:, 0] *= 1.02  # so that the nulls leak
    payloads = [random.bytes(2000) for _ in range(4)]
    modem = phy.SlotModem(ROLES, weights, 2000, MCS.name, waveform)
    heard = phy.propagate(room, {m + 1: modem.modulate(m, payloads) for m in (0, 1)}, [3, 4, 5, 6])
    sent = [coding.encode(payload, MCS, stream) for stream, payload in enumerate(payloads)]
    cells = lay_out(waveform, sent, -(-len(sent[0]) // len(waveform.data_columns)))
    for at, (samples, hears) in enumerate(zip(heard, ROLES.hears.T, strict=True)):
        noise, known = room.noise_amplitude**2, cells[hears == KNOWS]
        tuned = modem.demodulate(at, samples, noise, payloads)
        plain = plain_receiver.receive(
            waveform, samples[None], weights, hears, known, noise, [1, 2]
        )
        yield sent[at], (tuned.after, tuned.sinr), [each.flat[: len(sent[at])] for each in plain]


@pytest.mark.parametrize("waveform", [phy.Waveform(), phy.Waveform(256, 24)], ids=str)
@pytest.mark.parametrize(
    "changes", [{"snr_db": 12}, {"snr_db": 35}, {"snr_db": 25, "phase_walk_deg": 3}], ids=str
)
def test_the_tuned_receiver_gives_the_plain_ones_symbols_and_is_no_worse(waveform, changes):
    for sent, (tuned, tuned_sinr), (plain, sinr) in both_receivers(waveform, 0, changes):
        # Each cell's error counts in units of the noise that the plain receiver expects there.
        apart, tuned_error, plain_error = (
            10 * np.log10(np.mean(abs(one - other) ** 2 * sinr))
            for one, other in [(tuned, plain), (tuned, sent), (plain, sent)]
        )
        assert apart < -10
        assert -0.3 < tuned_error < plain_error + 0.15 < 0.7
        assert abs(np.mean(10 * np.log10(tuned_sinr / sinr))) < 0.5
