"""A radio of your own: flat links with white noise, on one perfect clock.

hcmr run wordcount book.txt --out counts --radio radio.py
"""

import numpy as np

import hcmr_app
from phy.radio.interface import Capture, RadioInfo


class FlatAir:
    def __init__(self, node_count, seed):
        self.draw = np.random.default_rng(seed)
        self.gains = np.exp(2j * np.pi * self.draw.random((node_count + 1, node_count + 1)))
        self.time, self.bursts = 0, []
        self.windows = {node: [] for node in range(1, node_count + 1)}

    def info(self):
        return RadioInfo(sample_rate_hz=20e6, carrier_hz=2.4e9, lead_samples=1000)

    def now(self, node):
        return self.time

    def send(self, node, start, samples):
        if on_time := start >= self.time:
            self.bursts.append((node, start, samples.copy()))
        return on_time

    def capture(self, node, start, count):
        if on_time := start >= self.time:
            self.windows[node].append((start, start + count))
        return on_time

    def collect(self, node, until):
        self.time, queued = max(self.time, until), self.windows[node]
        self.windows[node] = [(start, stop) for start, stop in queued if stop > until]
        return [self.hear(node, start, stop) for start, stop in queued if stop <= until]

    def hear(self, node, start, stop):
        heard = 0.02 * self.draw.standard_normal(2 * (stop - start)).view(complex)  # 31 dB down
        for sender, at, samples in self.bursts:
            low, high = max(start, at), min(stop, at + len(samples))
            if low < high and sender != node:
                gain = self.gains[sender, node]
                heard[low - start : high - start] += gain * samples[low - at : high - at]
        return Capture(start, heard.astype(np.complex64))

    def close(self):
        self.bursts.clear()


def open_medium(node_count, settings):
    return FlatAir(node_count, settings.seed)


if __name__ == "__main__":
    result = hcmr_app.run("wordcount", [__file__], radio=__file__)
    print(f"{len(result.pairs())} words counted in {1e3 * result.report['airtime_s']:.2f} ms")
