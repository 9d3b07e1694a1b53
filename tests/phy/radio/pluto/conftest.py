from contextlib import ExitStack
from functools import partial

import pytest

from phy.radio.devices.hosted import HostedRadio
from phy.radio.pluto.bring_up import bring_up
from phy.radio.pluto.emulator.hardware import Hardware
from phy.radio.pluto.emulator.lab import Lab
from phy.radio.pluto.radio import PlutoRadio
from phy.radio.pluto.settings import PlutoSettings

MILD = Hardware(coupling_db=0, leakage_dbc=-50)  # so that a unit can be its own listener


class Bench:
    """Emulated units, and radios on them that are closed when the test ends."""

    def __init__(self, stack, units, **options):
        self.stack = stack
        self.lab = stack.enter_context(Lab(units, **{"hardware": MILD, **options}))

    def settings(self, **changes):
        usual = {"uris": tuple(self.lab.uris), "frequency_hz": 915e6, "timeout_s": 60}
        return PlutoSettings(**usual | changes)

    def open(self, node, hosted=False, **changes):
        kind = partial(HostedRadio, PlutoRadio) if hosted else PlutoRadio
        radio = kind(self.settings(**changes), node)
        self.stack.callback(radio.close)
        return radio

    def start(self, hosted=False, **changes):
        radios = [self.open(node, hosted, **changes) for node in range(1, len(self.lab.uris) + 1)]
        self.bring_up(radios)
        return radios

    @staticmethod
    def bring_up(radios):
        bring_up(lambda name, *step: {n: getattr(r, name)(*step) for n, r in enumerate(radios, 1)})

    @staticmethod
    def exchange(sender, listener, samples):
        """Send a burst. Return its start on the sender's clock, and the listener's capture."""
        lead = sender.info.lead_samples
        start, first = sender.now() + lead + 10_000, listener.now()
        count = 2 * lead + samples.shape[-1]
        assert sender.send(start, samples)
        assert listener.capture(first, count)
        (capture,) = listener.collect(first + count)
        return start, capture


@pytest.fixture
def bench():
    with ExitStack() as stack:
        yield lambda units, **options: Bench(stack, units, **options)
