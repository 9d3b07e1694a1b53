"""The one model of a job's time, by which `auto` and `hcmr plan` both choose.

A stage in W waves, each mapped in m and shuffled in a, ends after m + (W - 1)·max(m, a) + a, and
is then reduced. A wave's airtime is its load at the link's rate for such slots, plus an overhead
for each slot and for the pass. More waves and more chunks leave a combiner less to combine.
"""

import numpy as np

from hcmr_app.planning.link_profile import WIDTHS, LinkProfile
from hcmr_app.planning.options import Options
from hcmr_app.planning.sampling import JobProfile
from phy.arrays import Floats

START_WAITS = 4  # to synchronise and sound
WAVE_WAITS = 1.5  # for a pass: its values' sizes, its first command and its last answers
WAVE_MESSAGES = 15  # or these, on a link that never waits
STAGE_WAITS = 2  # for the lost blocks and the digests
CUT_S = 15e-6  # for each slot of a wave
PLAN_S = 12e-3  # with one antenna
PLAN_AGE_S = 30e-3  # of the channel that a plan was made for, on average, when it is followed
NULLING_COST = 0.15  # in a moving room, of nulling the listeners that could subtract


def predict(options: Options, waves: Floats, job: JobProfile, link: LinkProfile) -> Floats:
    """Give [(map, plan, shuffle, reduce, total), waves, option] seconds."""
    waves, sends = waves[:, None], options.lack > 1e-9
    start_s = sends * START_WAITS * link.wait_s
    fixed_s, planned_s = _byte_s(options, link)
    overhead_s = options.slots * link.slot_overhead_s + sends * max(
        WAVE_WAITS * link.wait_s, WAVE_MESSAGES * link.message_s
    )
    cut_s, end_s = options.slots * CUT_S, sends * STAGE_WAITS * link.wait_s
    times = np.zeros((5, len(waves), len(sends)))
    plan_s = PLAN_S * (1 + link.asking_cost) / 2
    times[1], times[2] = sends * options.plans * plan_s, start_s
    for stage in job.stages:
        size_bytes = stage.intermediate_bytes(waves * options.chunks)
        map_s = options.map_share * stage.input_bytes / job.map_bytes_per_s
        # The plan serves those waves that are mapped after it is made.
        ready = np.minimum((times[4] + map_s) / plan_s, 1)
        byte_s = fixed_s + ready * (planned_s - fixed_s)
        air_s, wave_s = byte_s * size_bytes / waves + overhead_s, map_s / waves
        last_s = end_s + stage.shared_bytes * link.lone_s[0]
        reduce_s = options.reduce_share * size_bytes / job.reduce_bytes_per_s
        first_s = np.maximum(wave_s, start_s - times[4])
        shuffled_s = np.maximum(first_s + waves * air_s, map_s + air_s) + cut_s + last_s
        times[0] += map_s
        times[1] += waves * cut_s
        times[2] += waves * air_s + last_s
        times[3] += reduce_s
        times[4] += shuffled_s + reduce_s
    return times


def _byte_s(options: Options, link: LinkProfile) -> tuple[Floats, Floats]:
    """Give the [option] airtime for each intermediate byte, in fixed slots and in planned ones.

    A fixed slot lasts as long as its slowest stream. A plan evens the streams out, and may
    serve fewer listeners. Where the room moves, it does so only in part, and nulls cost more.
    """
    alone_s = link.best_sender_s(options.t)
    width = np.maximum(options.lack / (options.load + 1e-12), 1)
    steps = np.log2(width)
    knots = link.wide_s[options.nulls.astype(int)]  # [option, (mean, slowest), width]
    narrow, wide = knots[:, :, 0].T, knots[:, :, 1].T
    stream_s = np.where(
        steps < 1,
        alone_s + steps * (narrow - alone_s),
        narrow * np.maximum(wide / narrow, 1) ** (steps - 1),
    )
    mean_s, slowest_s = options.load * stream_s
    planned_s = np.minimum(
        mean_s, options.lack * np.minimum(alone_s, narrow[0] / np.minimum(width, WIDTHS[0]))
    )
    moved = min(PLAN_AGE_S / link.steady_s, 1)
    planned_s += moved * np.maximum(slowest_s - planned_s, 0)
    all_nulled = 1 + NULLING_COST * moved * options.nulls * (1 - options.codes)
    return all_nulled * slowest_s, all_nulled * np.where(options.plans, planned_s, slowest_s)
