"""Choosing the scheme, t, reduce shares and waves that the model finds quickest."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import IntEnum
from fractions import Fraction
from math import inf
from typing import NamedTuple

import numpy as np

from hcmr_app.planning.cluster import Cluster
from hcmr_app.planning.link_profile import LinkProfile
from hcmr_app.planning.model import predict
from hcmr_app.planning.options import Menu, Options
from hcmr_app.planning.placement import place
from hcmr_app.planning.planner import Times, Way
from hcmr_app.planning.sampling import TINY_JOB_S, JobProfile
from hcmr_app.settings import Settings
from mac.link import Link
from mac.schemes.work import charge, metered
from phy.errors import BadInput

WAVES = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32])
# A job must take so many times as long as it is delayed, by a sounding and by a closer look.
SOUNDING_WORTH, LOOKING_WORTH = 7, 40
ASKING_S = 1.2e-3  # about what the closer look's questions take
RANKING_S = 0.3e-3  # counted work, for a ranking,
RANK_S = 0.8e-6  # and for each option in it


class Effort(IntEnum):
    """What a job can repay. Each step includes the one before."""

    NONE = 0  # it is not shuffled
    RANKING = 1  # for a good room
    SOUNDING = 2  # for the rates of single links
    LOOKING = 3  # for the Doppler, and the rates of wide slots


class Choice(NamedTuple):
    way: Way
    early_s: float  # counted work that need not wait for the sample or the sounding
    late_s: float  # and work that must


def effort_for(settings: Settings, job: JobProfile, link: Link) -> Effort:
    """Judge by the least that a shuffled job could take: the longer of map and airtime."""
    speeds = Cluster.from_settings(settings, least_if_open=True).speeds
    nominal, t = LinkProfile.nominal(link, settings.link), np.arange(1, len(speeds) + 0.1, 0.25)
    alone_s = job.input_bytes / job.map_bytes_per_s
    air_s = job.intermediate_bytes * nominal.lone_s[0] * (1 / t - 1 / len(speeds))
    least_s = np.maximum(alone_s * t / float(sum(speeds)), air_s).min()
    unshuffled_s = alone_s + job.intermediate_bytes / job.reduce_bytes_per_s / speeds.count(1)
    sounding_s = nominal.sounding_s(len(speeds))
    is_open = not settings.fixes_t and settings.reduce_shares is None
    if is_open and unshuffled_s < max(least_s, sounding_s) + TINY_JOB_S:
        return Effort.NONE
    if least_s > SOUNDING_WORTH * sounding_s:
        looking_s = 2 * link.wait_s + ASKING_S * nominal.paths_a_link
        return Effort.LOOKING if least_s > LOOKING_WORTH * looking_s else Effort.SOUNDING
    return Effort.RANKING


def choose(settings: Settings, job: JobProfile, link: Link, effort: Effort) -> Choice:
    """Choose for a run, by what the link has measured."""
    if effort == Effort.NONE:
        return Choice(_unshuffled(settings, job), 0.0, 0.0)
    with metered() as early:
        menu = Menu(settings, job.follows_shares, 2**effort)
        options = list(menu.options())
    with metered() as late:
        known = LinkProfile.nominal(link, settings.link)
        if effort >= Effort.SOUNDING:
            nodes = range(1, menu.cluster.nodes + 1)
            known = LinkProfile.measured(link, nodes, settings.link, effort == Effort.LOOKING)
            known = known._replace(is_sounded=True)
        charge(RANKING_S + RANK_S * sum(len(some.t) for some in options))
    return Choice(next(ranked(menu, job, known, options)), early.spent_s, late.spent_s)


def _unshuffled(settings: Settings, job: JobProfile) -> Way:
    """Have the fastest nodes map everything and share the reduce, so that nothing is sent."""
    cluster = Cluster.from_settings(settings, least_if_open=True)
    share = Fraction(1, cluster.speeds.count(1))
    cluster = cluster.with_redundancy(sum(cluster.speeds, Fraction()))._replace(
        reduce_shares=tuple(share * (speed == 1) for speed in cluster.speeds)
    )
    placement = place("packed", cluster, settings.functions, settings.max_listeners)
    reduce_s = share * job.input_bytes / job.reduce_bytes_per_s
    times = Times(job.input_bytes / job.map_bytes_per_s, 0.0, 0.0, reduce_s)
    return Way(cluster, placement, times, settings.waves or 1)


def ranked(
    menu: Menu, job: JobProfile, link: LinkProfile, listing: Iterable[Options] = ()
) -> Iterator[Way]:
    """Give the ways that the menu leaves open, each with its best waves, quickest first."""
    settings = menu.settings
    waves = np.array([settings.waves]) if settings.waves else WAVES
    listed, predicted, least_s = [], [], inf
    for options in listing or menu.options():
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
