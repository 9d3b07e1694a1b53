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
from mac.ofdm.node.port import RadioPort
from phy.ofdm.symbols import analyze, synthesize
from phy.precoding import NULLED
from phy.radio.sim.medium import SimMedium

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
        self.sent, self.bursts = {}, []  # the first are alignments, by sender and run

    @contextmanager
    def watching(self):
        play_round = RadioPort.play_round

        def watched(port, start, *arguments):
            report = play_round(port, start, *arguments)
            self._played(port, start)
            return report

        with patch.object(RadioPort, "play_round", watched):
            yield self

    def _played(self, port, start):
        self.room, node = port.radio._medium._scenario, port.node
        for part in port.layout.sent_by.get(node, ()):
            for run in part.runs:
                at = port.transmitter.alignment(port.clock, start + run.start)
                self.sent[node, port.receiver.log.synchronisation, start + run.start] = at
        for segment, waveform, runs in port.layout.heard_by.get(node, ()):
            cast = segment.cast
            if (nulled := cast.hears[:, cast.listeners.index(node)] == NULLED).any():
                weights = segment.weights(port.receiver.precoder, port._superframe.csi)[nulled]
                self.bursts.append([])
                for first, count in runs:
                    when = port.receiver.log.synchronisation, start + first
                    heard = node, port.clock.alignment(start + first), count
                    self.bursts[-1].append((*heard, when, waveform, cast.senders, weights))

    def true_null_depth_db(self, count):
        """The median over about `count` bursts, evenly spread."""
        if not self.bursts or self.room.settings.amplifier_backoff_db is not None:
            return None  # An amplifier's distortion depends on the other streams too.
        some = self.bursts[:: len(self.bursts) // count + 1]
        powers = np.array([sum(self._energies(*run) for run in runs) for runs in some])
        return float(np.median(10 * np.log10(powers[:, 0] / powers[:, 1])))

    def _energies(self, listener, at, symbol_count, when, waveform, senders, weights):
        """What the senders bring one by one, and together."""
        sent = {}
        shape = len(weights), symbol_count, weights.shape[2], 2
        symbols = np.random.default_rng(0).normal(0, 0.5**0.5, shape) @ [1, 1j]
        for sender, own in zip(senders, weights.swapaxes(0, 1), strict=True):
            alignment = self.sent[sender, *when]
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
