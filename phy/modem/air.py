"""Samples through a simulated room, in one call."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from phy.errors import BadInput
from phy.radio.scenario import Scenario
from phy.radio.sim.medium import SimMedium


def propagate(
    room: Scenario,
    sent: Mapping[int, ArrayLike],
    listeners: Sequence[int],
    margin_samples: int = 0,
    time: float = 0.0,
) -> Any:
    """Have nodes send their complex[sample] at once; give what is heard, as [listener, sample].

    A node with several antennas sends and hears [antenna, sample]. If the listeners differ in
    that, the result is a list.

    Nodes count from 1, and `Scenario` gives the equation. Captures start `margin_samples` before
    the sends, and end as many after the longest. The captures start the radios' lead time after
    `time`, which counts samples. Equal times give equal noise.

    >>> from phy.radio.scenario import draw_scenario
    >>> from phy.radio.settings import channel_settings
    >>> room = draw_scenario(channel_settings("ideal", {"snr_db": 20}), node_count=3, seed=0)
    >>> heard = propagate(room, {1: np.ones(10_000)}, listeners=[2, 3])
    >>> heard.shape, round(float(heard[0].var()), 3)  # what varies is the noise
    ((2, 10000), 0.01)
    """
    for node in {*sent, *listeners} - set(room.oscillators):
        raise BadInput(f"the room has nodes 1 to {room.node_count}, so there is no node {node!r}")
    bursts = {node: np.asarray(samples, np.complex64) for node, samples in sent.items()}
    for node, samples in bursts.items():
        antennas = len(room.ports[node])
        if not samples.ndim or samples.shape[:-1] != (antennas,) * (antennas > 1):
            rows = (
                f"{antennas} rows of samples, one an antenna"
                if antennas > 1
                else "one row of samples"
            )
            raise BadInput(f"node {node} must send {rows}, not the shape {samples.shape}")
    if margin_samples < 0:
        raise BadInput(f"the margin must be 0 or more, not {margin_samples}")
    count = max((each.shape[-1] for each in bursts.values()), default=0) + 2 * margin_samples
    with closing(SimMedium(room)) as medium:
        medium.collect(1, int(room.clock(1, time)))
        starts = {node: medium.now(node) + room.info.lead_samples for node in (*sent, *listeners)}
        for node, samples in bursts.items():
            medium.send(node, starts[node] + margin_samples, samples)
        for node in listeners:
            medium.capture(node, starts[node], count)
        heard = {node: medium.collect(node, starts[node] + count)[0] for node in set(listeners)}
    captures = [heard[node].samples for node in listeners]
    return captures if len({each.shape for each in captures}) > 1 else np.array(captures)
