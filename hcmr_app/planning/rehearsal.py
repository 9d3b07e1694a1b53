"""A shuffle of random bytes on the simulated link, from which the planner predicts a real one."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from statistics import fmean
from typing import NamedTuple

import numpy as np
from msgspec.structs import astuple, replace

from hcmr_app.planning.placement import Placement
from hcmr_app.runtime.backend import Backend
from hcmr_app.settings import Settings
from mac.control import Command, Control
from mac.link import Link
from mac.shuffle import Route, Shuffle
from mac.slots import StreamShape
from mac.station import Station
from mac.store import Store
from phy.arrays import Floats

REHEARSED_BYTES = 1_000_000  # the airtime of more is scaled up from this
REHEARSED_BYTES_A_PIECE = 2000  # or from this, if more, so that rounding is not scaled up
MOST_TRIES = 4
ENOUGH_TRIED_S = 0.02  # of airtime and planning


class Survey(NamedTuple):
    """What the link predicts before anything is sent."""

    bytes_per_s: float  # the mean over pairs of nodes
    slot_overhead_s: float


class Outcome(NamedTuple):
    """Of one stage."""

    start_s: float  # the airtime before the first slot, which later stages are spared
    overhead_s: float  # the rest of the airtime that does not grow with the bytes
    sending_s: float
    plan_s: float


class _Stations(dict[int, Station]):
    def call[Reply](self, commands: Mapping[int, Command[Reply]]) -> dict[int, Reply]:
        return {node: command.run(self[node]) for node, command in commands.items()}


@contextmanager
def _bench(settings: Settings, nodes: int) -> Iterator[tuple[_Stations, Control, Link]]:
    """Any radio that carries samples is stood in for by `sim`, in the room of the settings."""
    backend = Backend(replace(settings, replay=None))
    if backend.carries_samples:
        backend = Backend(replace(backend.settings, radio=Settings().radio))
    with backend.open_medium(nodes) as medium, ExitStack() as ports:
        stations = _Stations()
        for node in range(1, nodes + 1):
            port = ports.enter_context(closing(backend.open_port(node, medium, None)[0]))
            stations[node] = Station(Store(node), port)
        control = Control(stations, stations)
        yield stations, control, backend.open_link(control)


def survey(settings: Settings, nodes: int) -> Survey:
    with _bench(settings, max(nodes, 2)) as (stations, _, link):
        link.prepare()
        shapes = [(StreamShape((m,), (k,), ()),) for m in stations for k in stations if m != k]
        return Survey(fmean(rate for (rate,) in link.rates(shapes)), link.slot_overhead_s)


def rehearse(
    settings: Settings, placement: Placement, chunk_bytes: Floats, spread: Floats
) -> Outcome:
    """Shuffle values that add up to [chunk] bytes, and vary in size by [chunk] spread.

    A short shuffle is tried several times, since one lost block adds a tenth to it.
    """
    random, outcomes = np.random.default_rng(0), list[Outcome]()
    while len(outcomes) < MOST_TRIES and sum(map(sum, outcomes)) < ENOUGH_TRIED_S:
        outcomes.append(_try(settings, placement, chunk_bytes, spread, random))
    return Outcome(*map(fmean, zip(*outcomes, strict=True)))


def _try(
    settings: Settings,
    placement: Placement,
    chunk_bytes: Floats,
    spread: Floats,
    random: np.random.Generator,
) -> Outcome:
    reducers = placement.reducers
    noise = 1 + spread[:, None] * random.standard_normal((len(spread), len(reducers)))
    sizes = (np.outer(chunk_bytes, placement.function_shares) * noise.clip(min=0)).ravel()
    routes = {
        index * len(reducers) + function: Route(index, to, holders)
        for index, (holders, _) in enumerate(placement.chunks)
        for function, to in enumerate(reducers)
        if to not in holders
    }
    most_bytes = max(REHEARSED_BYTES, REHEARSED_BYTES_A_PIECE * placement.outline.piece_count)
    scale = max(float(sizes[list(routes)].sum()) / most_bytes, 1)

    with _bench(settings, placement.nodes) as (stations, control, link):
        for number, route in routes.items():
            data = random.bytes(round(sizes[number] / scale))
            for node in route.holders:
                stations[node].store.hold(number, data)
        shuffle = Shuffle(control, link, placement.scheme, settings.link)
        shuffle.add(routes)
        shuffle.run()
        if not link.timeline:
            return Outcome(0.0, 0.0, 0.0, 0.0)
        airtime_s, start_s = sum(astuple(link.airtime)), link.timeline[0].start_s
        overhead_s = min(len(link.timeline) * link.slot_overhead_s, airtime_s - start_s)
        sending_s = (airtime_s - start_s - overhead_s) * scale
        return Outcome(start_s, overhead_s, sending_s, shuffle.plan_s)
