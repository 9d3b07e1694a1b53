"""Times GNU Radio's OFDM modem: gnuradio_program.py FRAMES REPEATS PART...

Only `run()` is timed, with sources and sinks in memory. The receiver drops a few frames in a
hundred even at 30 dB, and is credited with those too. The loopback's channel only adds noise, from
the cheapest source that GNU Radio has. Set GR_CONF_DEFAULT_BUFFER_SIZE to 65536 or more.
"""

import json
import sys
import time

import numpy as np
from gnuradio import analog, blocks, digital, gr

PAYLOAD_BYTES = 1000
SNR_DB = 30
LENGTH_TAG = "packet_length"


def transmitter(frames):
    payloads = np.random.default_rng(0).integers(0, 256, frames * PAYLOAD_BYTES).tolist()
    modem = digital.ofdm_tx(packet_length_tag_key=LENGTH_TAG, bps_payload=2)
    tagger = blocks.stream_to_tagged_stream(gr.sizeof_char, 1, PAYLOAD_BYTES, LENGTH_TAG)
    return [blocks.vector_source_b(payloads), tagger, modem]


def receiver(frames):
    modem = digital.ofdm_rx(packet_length_tag_key=LENGTH_TAG, bps_payload=2)
    return [modem, blocks.vector_sink_b(1, frames * PAYLOAD_BYTES)]


def cpu_seconds(chain, *side_connections):
    graph = gr.top_block()
    for connection in (chain, *side_connections):
        graph.connect(*connection)
    began = time.process_time()
    graph.run()
    return time.process_time() - began


def transmitted(frames):
    sink = blocks.vector_sink_c()
    cpu_seconds([*transmitter(frames), sink])
    return np.array(sink.data(), np.complex64)


def rate(part, frames, noise_rms, capture):
    if part == "transmit":
        seconds = cpu_seconds([*transmitter(frames), blocks.null_sink(gr.sizeof_gr_complex)])
        return 8 * PAYLOAD_BYTES * frames / seconds
    chain = receiver(frames)
    if part == "receive":
        seconds = cpu_seconds([blocks.vector_source_c(capture), *chain])
    else:
        adder, noise = blocks.add_cc(), analog.fastnoise_source_c(analog.GR_GAUSSIAN, noise_rms)
        adder.set_tag_propagation_policy(gr.TPP_DONT)  # Tags do not cross the air.
        seconds = cpu_seconds([*transmitter(frames), adder, *chain], [noise, (adder, 1)])
    received = len(chain[-1].data())
    if received < 0.9 * frames * PAYLOAD_BYTES:
        sys.exit(f"GNU Radio's {part} gave only {received // PAYLOAD_BYTES} of {frames} frames")
    return 8 * PAYLOAD_BYTES * frames / seconds


def main(frames, repeats, *parts):
    frames = int(frames)
    samples = transmitted(frames if "receive" in parts else 10)
    noise_rms = float(np.sqrt(np.mean(abs(samples) ** 2) / 10 ** (SNR_DB / 10)))
    noise = np.random.default_rng(1).standard_normal(2 * len(samples)).view(complex)
    capture = (samples + noise * (noise_rms / 2**0.5)).astype(np.complex64)
    rates = {
        part: [rate(part, frames, noise_rms, capture) for _ in range(int(repeats))]
        for part in parts
    }
    print(json.dumps(rates))


if __name__ == "__main__":
    main(*sys.argv[1:])
