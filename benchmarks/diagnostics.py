"""Each room's reported null depth beside the simulator's truth, and the cause that is named.

For the truth, bursts with nulls are sent again through a twin of the room that has no noise.
Only the streams that a listener should not hear are sent, once by all their senders together and
once by each alone. The depth is the power that they bring one by one, over what arrives together.
"""

import argparse
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

import hcmr_app
from hcmr_app.generate import write_sort_records
from mac.ofdm.node import receiver, transmitter
from phy.ofdm.symbols import analyze, synthesize
from phy.precoding import NULLED
from phy.radio.sim.medium import SimMedium
from phy.sync import clock

ROOMS = {  # the changes to `indoor`, and the causes that are right
    "still": ({}, [None]),
    "20 dB": ({"snr_db": 20}, ["a weak link"]),
    "near and far": ({"near_far_db": 20}, ["a weak link"]),
    "3 Hz": ({"doppler_hz": 3}, ["movement"]),
    "10 Hz": ({"doppler_hz": 10}, ["movement"]),
    "30 Hz": ({"doppler_hz": 30}, ["movement"]),
    "100 ns": ({"delay_spread_s": 100e-9}, ["echoes"]),
    "150 ns": ({"delay_spread_s": 150e-9}, ["echoes"]),
    "distortion": ({"transmit_evm_db": -30}, ["distortion"]),
    "EVM -20 dB": ({"transmit_evm_db": -20}, ["distortion"]),
    "amplifier": ({"amplifier_backoff_db": 5}, ["distortion"]),
    "IQ": ({"iq_gain_percent": 3, "iq_phase_deg": 2}, ["distortion"]),
    "jitter": ({"jitter_deg": 1.5}, ["phase noise"]),
    "phase walk": ({"phase_walk_deg": 4}, ["phase noise"]),
    "harsh": (
        {"doppler_hz": 3, "delay_spread_s": 100e-9, "transmit_evm_db": -30}
        | {"iq_gain_percent": 1, "iq_phase_deg": 1, "jitter_deg": 1},
        ["distortion", "phase noise", "movement"],
    ),
}


class Witness:
    """Watches a run on `sim`, and keeps the timing and weights of each burst with nulls."""

    def __init__(self):
        self.sends, self.readings, self.bursts, self.starts = [], {}, [], {}

    @contextmanager
    def watching(self):
        def watch(owner, name, note):
            def watched(*arguments):
                result = function(*arguments)
                note(result, *arguments)
                return result

            function = getattr(owner, name)
            return patch.object(owner, name, watched)

        with (
            watch(transmitter, "synthesize", self._synthesized),
            watch(clock, "analyze", self._analyzed),
            watch(SimMedium, "send", self._sent),
            watch(SimMedium, "collect", self._collected),
            watch(receiver.Receiver, "_decode", self._received),
        ):
            yield self

    def _synthesized(self, _, waveform, grid, alignment):
        self.alignment = alignment

    def _sent(self, _, medium, node, start, samples):
        self.room = medium._scenario
        self.sends.append((node, self.room.time_at(node, start), getattr(self, "alignment", None)))

    def _collected(self, captures, medium, node, until):
        self.starts |= {samples.ctypes.data: (node, start) for start, samples in captures}

    def _analyzed(self, grid, waveform, samples, at, symbol_count):
        node, start = self.starts.get(samples.ctypes.data, (None, 0))
        self.readings[id(grid)] = node, replace(at, start=at.start + start), symbol_count

    def _received(self, _, listener, arrival, feedback):
        segment, cast = arrival.segment, arrival.segment.cast
        nulled = cast.hears[:, cast.listeners.index(listener.node)] == NULLED
        if nulled.any():
            weights = segment.weights(listener.precoder, arrival.csi)[nulled]
            runs = [self.readings[id(grid)] for grid in arrival.grids]
            self.bursts.append([(*run, segment.waveform, cast.senders, weights) for run in runs])

    def true_null_depth_db(self, count):
        """The median over about `count` bursts, evenly spread."""
        if not self.bursts or self.room.settings.amplifier_backoff_db is not None:
            return None  # An amplifier's distortion depends on the other streams too.
        some = self.bursts[:: len(self.bursts) // count + 1]
        powers = np.array([sum(self._energies(*run) for run in runs) for runs in some])
        return float(np.median(10 * np.log10(powers[:, 0] / powers[:, 1])))

    def _energies(self, listener, at, symbol_count, waveform, senders, weights):
        """What the senders bring one by one, and together."""
        began, sent = self.room.time_at(listener, at.start), {}
        shape = len(weights), symbol_count, weights.shape[2], 2
        symbols = np.random.default_rng(0).normal(0, 0.5**0.5, shape) @ [1, 1j]
        for sender, own in zip(senders, weights.swapaxes(0, 1), strict=True):
            mine = (send for send in self.sends if send[0] == sender)
            alignment = min(mine, key=lambda send: abs(send[1] - began))[2]
            sent[sender] = synthesize(waveform, (symbols * own[:, None]).sum(axis=0), alignment)

        def energy(nodes):
            medium, first = SimMedium(_silenced(self.room)), int(at.start) - 50
            for node in nodes:
                medium.send(node, *sent[node])
            count = symbol_count * waveform.symbol_samples + 100
            medium.capture(listener, first, count)
            samples = medium.collect(listener, first + count)[0].samples
            grid = analyze(waveform, samples, replace(at, start=at.start - first), symbol_count)
            return np.sum(abs(grid) ** 2)

        return np.array([sum(energy([node]) for node in senders), energy(senders)])


def _silenced(room):
    """The same room without what a node would hear if nobody sent."""
    front_ends = {
        node: replace(
            end,
            noise_amplitude=0.0,
            transmitter=replace(end.transmitter, offset=0j),
            receiver=replace(end.receiver, offset=0j),
        )
        for node, end in room.front_ends.items()
    }
    return replace(room, front_ends=front_ends)


def examine(path, channel, **settings):
    """Give a run's reported and true null depths in dB, and its diagnosis."""
    with Witness().watching() as witness:
        report = hcmr_app.run("sort", [path], channel=channel, **settings).report
    found = report["measurements"]
    reported = found["null_depth_db"] and found["null_depth_db"]["median"]
    return reported, witness.true_null_depth_db(count=500), found["diagnosis"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rooms", nargs="+", default=list(ROOMS), choices=ROOMS)
    parser.add_argument("--schemes", nargs="+", default=["hcmr"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    options = parser.parse_args()
    print(f"{'room':14}{'scheme':10}{'truth, dB':>10}{'worst error':>13}{'right':>8}  other causes")
    with tempfile.TemporaryDirectory() as folder:
        path = write_sort_records(Path(folder) / "records.txt", 4_000_000)
        for room, scheme in (
            (room, scheme) for room in options.rooms for scheme in options.schemes
        ):
            channel, right = ROOMS[room]
            runs = [examine(path, channel, scheme=scheme, seed=seed) for seed in options.seeds]
            pairs = [(true, said - true) for said, true, _ in runs if said and true]
            depth = f"{np.median([true for true, _ in pairs]):.1f}" if pairs else ""
            error = f"{max((error for _, error in pairs), key=abs):+.1f}" if pairs else ""
            causes = [diagnosis and diagnosis["cause"] for _, _, diagnosis in runs]
            wrong = [str(cause) for cause in causes if cause not in right]
            score = f"{len(runs) - len(wrong)} of {len(runs)}"
            print(f"{room:14}{scheme:10}{depth:>10}{error:>13}{score:>8}  {', '.join(wrong)}")


if __name__ == "__main__":
    main()
