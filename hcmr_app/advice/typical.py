"""A job's whole profile, and a typical link of the settings' preset."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from itertools import count, islice
from typing import Any

import numpy as np
from msgspec.structs import replace

from hcmr_app.inputs.files import PathLike, find_files
from hcmr_app.inputs.formats import open_reader, read_dataset
from hcmr_app.mapreduce.job import load_job
from hcmr_app.planning.auto import ranked
from hcmr_app.planning.cluster import Cluster
from hcmr_app.planning.link_profile import LinkProfile
from hcmr_app.planning.options import Menu
from hcmr_app.planning.sampling import JobProfile, profile_whole
from hcmr_app.runtime.backend import Backend
from hcmr_app.settings import Settings
from mac.control import Command, Control
from mac.station import Station
from mac.store import Store

ROOMS = 5
FIRST_SEED = 7_000_000
MOST_NODES = 12  # more would tell nothing new of a typical link


def best_settings(settings: Settings, job: Any, inputs: Iterable[PathLike]) -> Settings:
    """Fill in whatever is not given of the scheme's best t, reduce shares and waves.

    Speeds that had to be measured are filled in too.
    """
    profile = job_profile(settings, job, inputs)
    way = next(ranked(Menu(settings, profile.follows_shares), profile, typical_link(settings)))
    return replace(
        way.written_into(settings),
        map_bytes_per_s=profile.map_bytes_per_s,
        reduce_bytes_per_s=profile.reduce_bytes_per_s,
    )


def job_profile(settings: Settings, job: Any, inputs: Iterable[PathLike]) -> JobProfile:
    files = find_files(inputs)
    with load_job(job, settings.params) as loaded:
        reader = open_reader(files, loaded.input_format, settings)
        dataset = read_dataset(files, loaded.input_format, reader)
        return profile_whole(loaded, dataset, settings, _node_count(settings))


def typical_link(settings: Settings) -> LinkProfile:
    """Take the median of a few simulated rooms, none of them the one of the settings' seed."""
    seeds = islice((seed for seed in count(FIRST_SEED) if seed != settings.seed), ROOMS)
    rooms = [_sounded(replace(settings, seed=seed, replay=None)) for seed in seeds]
    return LinkProfile._make(np.median(figure, axis=0) for figure in zip(*rooms, strict=True))


class _Stations(dict[int, Station]):
    def call[Reply](self, commands: Mapping[int, Command[Reply]]) -> dict[int, Reply]:
        return {node: command.run(self[node]) for node, command in commands.items()}


def _sounded(settings: Settings) -> LinkProfile:
    """Any radio that carries samples is stood in for by `sim`."""
    backend, nodes = Backend(settings), max(_node_count(settings), 2)
    if backend.carries_samples:
        backend = Backend(replace(settings, radio=Settings().radio))
    with backend.open_medium(nodes) as medium, ExitStack() as ports:
        stations = _Stations()
        for node in range(1, min(nodes, MOST_NODES) + 1):
            port = ports.enter_context(closing(backend.open_port(node, medium, None)[0]))
            stations[node] = Station(Store(node), port)
        link = backend.open_link(Control(stations, stations))
        link.observe()
        return LinkProfile.measured(link, list(stations), settings.link)


def _node_count(settings: Settings) -> int:
    return Cluster.from_settings(settings, least_if_open=True).nodes
