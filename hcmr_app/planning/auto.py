"""Choosing the scheme, t, reduce shares and waves that the model finds quickest."""

from collections.abc import Iterator
from contextlib import suppress
from math import inf
from typing import NamedTuple

import numpy as np

from hcmr_app.planning.cluster import Cluster
from hcmr_app.planning.link_profile import NOMINAL_BYTES_A_SAMPLE, LinkProfile
from hcmr_app.planning.model import START_WAITS, predict
from hcmr_app.planning.options import Menu, Options
from hcmr_app.planning.placement import place
from hcmr_app.planning.planner import Times, Way
from hcmr_app.planning.sampling import JobProfile
from hcmr_app.settings import Settings
from mac.link import Link
from mac.schemes.work import metered
from phy.errors import BadInput

WAVES = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32])
SOUNDING_WORTH = 10  # a job must take so many times as long as sounding first would
ASKING_S = 1e-3  # about what the questions to the link take after that
USUAL_LOAD = 1 / 4
LISTING_S = 0.7e-3  # counted work, for listing the options,
RANKING_S = 0.4e-3  # and for ranking them


class Choice(NamedTuple):
    way: Way
    early_s: float  # counted work that need not wait for the sample or the sounding
    late_s: float  # and work that must


def sounds_first(settings: Settings, job: JobProfile, link: Link) -> bool:
    """Say whether the job is long enough to repay a sounding that delays its map."""
    speeds = Cluster.from_settings(settings, least_if_open=True).speeds
    alone_s = job.input_bytes / job.map_bytes_per_s  # with no shuffle at all
    air_s = USUAL_LOAD * job.input_bytes / (NOMINAL_BYTES_A_SAMPLE * link.sample_rate_hz)
    cost_s = START_WAITS * link.wait_s + ASKING_S
    return min(alone_s, alone_s / sum(speeds) + air_s) > SOUNDING_WORTH * cost_s


def choose(settings: Settings, job: JobProfile, link: Link, sounded: bool) -> Choice:
    """Choose for a run, by what the link has measured or, if nothing yet, for a good room."""
    menu = Menu(settings, job.follows_shares)
    with metered() as asking:
        if sounded:
            known = LinkProfile.measured(link, range(1, menu.cluster.nodes + 1))
        else:
            known = LinkProfile.nominal(link, link.sample_rate_hz)
    return Choice(next(ranked(menu, job, known)), LISTING_S, asking.spent_s + RANKING_S)


def ranked(menu: Menu, job: JobProfile, link: LinkProfile) -> Iterator[Way]:
    """Give the ways that the menu leaves open, each with its best waves, quickest first."""
    settings = menu.settings
    waves = np.array([settings.waves]) if settings.waves else WAVES
    listed, predicted, least_s = [], [], inf
    for options in menu.options():
        if options.map_share.min() * job.input_bytes / job.map_bytes_per_s > least_s:
            break
        listed.append(np.array(options))
        predicted.append(predict(options, waves, job, link))
        least_s = min(least_s, predicted[-1][-1].min())
    if listed:
        options, times = Options(*np.hstack(listed)), np.concatenate(predicted, axis=2)
        for at in np.argsort(times[-1].min(axis=0), kind="stable").tolist():
            best = times[-1, :, at].argmin()
            *parts_s, total_s = times[:, best, at].tolist()
            cluster = menu.cluster_of(int(options.redundancy[at]), int(options.favour[at]))
            scheme = menu.schemes[int(options.scheme[at])]
            with suppress(BadInput):  # a sketch does not know a scheme's limits
                placement = place(scheme, cluster, settings.functions, settings.max_listeners)
                overlap_s = max(sum(parts_s) - total_s, 0)
                yield Way(cluster, placement, Times._make([*parts_s, overlap_s]), int(waves[best]))
                least_s = -inf
    if least_s > -inf:  # then say why not
        place(menu.schemes[0], menu.cluster, settings.functions, settings.max_listeners)
