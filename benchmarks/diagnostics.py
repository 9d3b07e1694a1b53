"""Each room's reported null depth beside the simulator's truth, and the cause that is named.

For the truth, every burst with nulls is sent again through a twin of the room that has no noise.
Only the streams that a listener should not hear are sent, once by all their senders together and
once by each alone. The depth is the power that they bring one by one, over what arrives together.
"""

import argparse
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

import hcmr_app
from hcmr_app.generate import write_sort_records
from mac.ofdm.diagnostics import BurstLog
from phy.ofdm.symbols import analyze, synthesize
from phy.precoding import NULLED
from phy.radio.sim.medium import SimMedium
from phy.receiver.slot import SlotReceiver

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
TRUTH_SYMBOLS = 400


class Witness:
    """Watches a run on `sim`, and keeps the timing and weights of each burst that is noted."""

    def __init__(self):
        self.sends, self.noted, self.last = [], [], {}

    @contextmanager
    def watching(self):
        def watch(function, note):
            def watched(*arguments):
                result = function(*arguments)
                note(result, *arguments)
                return result

            return watched

        def remember(name):
            return lambda result, *arguments: self.last.update({name: arguments})

        with ExitStack() as stack:
            for name, module in list(sys.modules.items()):
                for function in (analyze, synthesize):
                    label = function.__name__
                    if name.startswith(("mac.", "phy.sync")) and hasattr(module, label):
                        stack.enter_context(
                            patch.object(module, label, watch(function, remember(label)))
                        )
            for owner, name, note in (
                (SimMedium, "send", self._sent),
                (SimMedium, "collect", self._collected),
                (SlotReceiver, "receive", remember("receive")),
                (BurstLog, "add", self._noted),
            ):
                stack.enter_context(patch.object(owner, name, watch(getattr(owner, name), note)))
            yield self

    def _sent(self, on_time, medium, node, start, samples):
        self.room = medium._scenario
        self.sends.append((node, self.room.time_at(node, start), self.last["synthesize"][2]))

    def _collected(self, captures, medium, node, until):
        self.last |= {id(capture.samples): capture.start for capture in captures}

    def _noted(self, _, log, time_s, share, sinr_db, burst, sounded):
        _, samples, at, _ = self.last["analyze"]
        at = replace(at, start=at.start + self.last[id(samples)])
        _, _, times, senders, streams, _ = self.last["receive"]
        weights, rows = streams.weights[streams.hears == NULLED], (times - times[0]).astype(int)
        self.noted.append((log.node, round(time_s, 9), at, burst.waveform, senders, weights, rows))

    def true_null_depth_db(self, count=40):
        """The median over some bursts, evenly spread."""
        if self.room.settings.amplifier_backoff_db is not None:
            return None  # Its distortion depends on the other streams too.
        nulled = [each for each in self.noted if each[5].size]
        depths = [self._depth_db(*each) for each in nulled[:: -(-len(nulled) // count) or 1]]
        return float(np.median(depths)) if depths else None

    def _depth_db(self, listener, _, at, waveform, senders, weights, rows):
        began, rows = self.room.time_at(listener, at.start), rows[:TRUTH_SYMBOLS]
        shape = len(weights), rows[-1] + 1, weights.shape[2]
        symbols = np.random.default_rng(0).normal(0, 0.5**0.5, (*shape, 2)) @ [1, 1j]
        sent = {}
        for sender, own in zip(senders, weights.swapaxes(0, 1), strict=True):
            mine = (send for send in self.sends if send[0] == sender)
            alignment = min(mine, key=lambda send: abs(send[1] - began))[2]
            sent[sender] = synthesize(waveform, (symbols * own[:, None]).sum(axis=0), alignment)

        def power(nodes):
            medium, first = SimMedium(_silenced(self.room)), int(at.start) - 50
            for node in nodes:
                medium.send(node, *sent[node])
            count = shape[1] * waveform.symbol_samples + 100
            medium.capture(listener, first, count)
            samples = medium.collect(listener, first + count)[0].samples
            grid = analyze(waveform, samples, replace(at, start=at.start - first), shape[1])
            return np.mean(abs(grid) ** 2)

        return 10 * np.log10(sum(power([node]) for node in senders) / power(senders))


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
    import mac.ofdm.link  # noqa: F401  (so that there is something to watch)

    with Witness().watching() as witness:
        report = hcmr_app.run("sort", [path], channel=channel, **settings).report
    found = report["measurements"]
    reported = found["null_depth_db"] and found["null_depth_db"]["median"]
    return reported, witness.true_null_depth_db(), found["diagnosis"]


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
