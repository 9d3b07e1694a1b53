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

WAVE_WAITS = 0.8  # for a pass: its values' sizes, its first command and its last answers
WAVE_MESSAGES = 9  # or these, on a link that never waits
STAGE_WAITS = 1.2  # for the lost blocks and the digests
CUT_S = 15e-6  # for each slot of a wave
USUAL_SENDERS = 7  # of the slots whose overhead the link states
PLAN_S = 0.3e-3  # for each slot, with one antenna
PLAN_AGE_S = 30e-3  # of the channel that a plan was made for, on average, when it is followed
# These are fitted to runs in the presets. `benchmarks/total_time.py model` shows how well.
AIRTIME_DOUBT = 0.08  # the typical error
CODING_GAIN = 0.07  # in the rate of a slot with nulls, where listeners subtract what they hold
UNEVEN = 0.4  # the part of the slowest stream's lag that even a fresh plan leaves
SPLIT_COST = 0.07  # of a plan for two kinds of chunk, that go in different waves
MOTION_COST = 0.1  # of the airtime, in repairs
NULLING_COST = 0.005  # and for each link that is nulled, since their CSI cannot all be fresh


def predict(options: Options, waves: Floats, job: JobProfile, link: LinkProfile) -> Floats:
    """Give [(map, plan, shuffle, reduce, total), waves, option] seconds."""
    waves, sends = waves[:, None], options.lack > 1e-9
    start_s = sends * link.sounding_s(options.nodes)
    passing_on_s = sends * options.nulls * options.nodes * options.reducers * link.feedback_s
    fixed_s, planned_s = _byte_s(options, link)
    # With a fractional t, the waves with fewer holders go first, and one at most has both kinds.
    t, upper = options.t, options.t % 1 * (abs(options.t - options.t.round()) > 1e-9)
    more_waves = upper * waves
    kinds = np.where(upper, (1 + (more_waves % 1 > 0) / waves) / 2, 1)  # of chunk, in a mean wave
    first_t = t - upper + (more_waves - waves + 1).clip(0)
    last_t = t - upper + more_waves.clip(max=1)
    planned_s *= 1 + SPLIT_COST * options.plans * (upper > 0)
    slots = kinds * options.slots
    senders = np.minimum(options.width * np.where(options.nulls, t / 2, 1), options.nodes)
    training = np.maximum(senders / USUAL_SENDERS, 1)
    overhead_s = passing_on_s / waves / len(job.stages) + slots * training * link.slot_overhead_s
    overhead_s += sends * max(WAVE_WAITS * link.wait_s, WAVE_MESSAGES * link.message_s)
    cut_s, end_s = slots * CUT_S, sends * STAGE_WAITS * link.wait_s
    times = np.zeros((5, len(waves), len(sends)))
    plan_s = PLAN_S * np.maximum(options.slots, 1) * (1 + link.paths_a_link) / 2
    times[1], times[2] = sends * options.plans * plan_s, start_s
    for stage in job.stages:
        size_bytes = stage.intermediate_bytes(waves * kinds * options.chunks)
        map_s = options.map_share * stage.input_bytes / job.map_bytes_per_s
        # The plan serves those waves that are mapped after it is made.
        ready = np.minimum((times[4] + map_s) / plan_s, 1)
        byte_s = fixed_s + ready * (planned_s - fixed_s)
        air_s, wave_s = byte_s * size_bytes / waves + overhead_s, map_s / waves
        last_s = end_s + stage.shared_bytes * link.lone_s[0]
        reduce_s = options.reduce_share * size_bytes / job.reduce_bytes_per_s
        first_s = np.maximum(wave_s * first_t / t, start_s * (not link.is_sounded) - times[4])
        by_air_s, by_map_s = first_s + waves * air_s, map_s + air_s * t / last_t
        # The later of the two counts, so an error in the airtime costs more than it saves.
        doubt_s = AIRTIME_DOUBT * (waves - 1) * air_s
        shuffled_s = (by_air_s + by_map_s + np.hypot(by_air_s - by_map_s, doubt_s)) / 2
        shuffled_s += cut_s + last_s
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
    alone_s, width = link.best_sender_s(np.floor(options.t + 1e-9)), options.width
    steps = np.log2(width)
    knots = link.wide_s[options.nulls.astype(int)]  # [option, (mean, slowest), width]
    narrow, wide = knots[:, :, 0].T, knots[:, :, 1].T
    stream_s = np.where(
        steps < 1,
        alone_s + steps * (narrow - alone_s),
        narrow * np.maximum(wide / narrow, 1) ** (steps - 1),
    )
    gain = CODING_GAIN * options.nulls * options.codes * np.minimum(steps, 1)
    mean_s, slowest_s = options.load * stream_s * (1 - gain)
    planned_s = np.minimum(
        mean_s, options.lack * np.minimum(alone_s, narrow[0] / np.minimum(width, WIDTHS[0]))
    )
    moved = min(PLAN_AGE_S / link.steady_s, 1)
    planned_s += (UNEVEN + (1 - UNEVEN) * moved) * np.maximum(slowest_s - planned_s, 0)
    scale = 1 + moved * (
        MOTION_COST + NULLING_COST * options.nulls * options.nodes * options.reducers
    )
    return scale * slowest_s, scale * np.where(options.plans, planned_s, slowest_s)
