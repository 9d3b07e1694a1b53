"""One slot from bytes to bytes. Nodes 1 and 2 serve four listeners at once.

Each listener wants one stream, is spared one by a null, and subtracts the two that it knows.
"""

import numpy as np

import phy
from phy.precoding import KNOWS, NULLED, WANTS, Roles, precode
from phy.radio.scenario import draw_scenario
from phy.radio.settings import channel_settings

senders, listeners, waveform = [1, 2], [3, 4, 5, 6], phy.Waveform()
hears = [  # [stream, listener]
    [WANTS, NULLED, KNOWS, KNOWS],
    [NULLED, WANTS, KNOWS, KNOWS],
    [KNOWS, KNOWS, WANTS, NULLED],
    [KNOWS, KNOWS, NULLED, WANTS],
]
roles = Roles(sends=np.ones((4, 2), np.uint8), hears=np.array(hears, np.uint8))

# On the `ideal` preset all clocks agree, so nothing needs synchronising.
room = draw_scenario(channel_settings("ideal", {"delay_spread_s": 50e-9}), node_count=6, seed=0)
frequencies = waveform.carriers / waveform.fft_size
channel = [[room.frequency_response(m, k, frequencies) for m in senders] for k in listeners]
weights = precode(np.array(channel, np.complex64) / room.noise_amplitude, roles)

random = np.random.default_rng(0)
payloads = [random.bytes(1000) for _ in hears]
modem = phy.SlotModem(roles, weights, byte_counts=1000, mcs="16qam-3/4", waveform=waveform)
sent = {node: modem.modulate(at, payloads) for at, node in enumerate(senders)}

for at, samples in enumerate(phy.propagate(room, sent, listeners)):
    known = {stream: payloads[stream] for stream in range(4) if hears[stream][at] == KNOWS}
    got = modem.demodulate(at, samples, room.noise_amplitude**2, known)
    assert got.payload == payloads[at]
    # `got.before` and `got.after` are the constellations on either side of the subtraction.
    print(f"node {listeners[at]}: {np.mean(10 * np.log10(got.sinr)):.1f} dB of SINR")
