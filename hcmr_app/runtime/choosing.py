"""What a run settles before its first map: speeds that were not given, and `auto`'s choice.

Both are kept in the accounts, so that a resumed run goes on in the same way.
"""

from msgspec.structs import asdict, replace

from hcmr_app.inputs.datasets import Dataset
from hcmr_app.mapreduce.job import Job
from hcmr_app.planning.auto import Effort, choose, effort_for
from hcmr_app.planning.sampling import JobProfile, profile_start
from hcmr_app.runtime.air import Air
from hcmr_app.runtime.timeline import COORDINATOR, Time
from hcmr_app.settings import AUTO, Settings


def settle(settings: Settings, job: Job, dataset: Dataset, air: Air) -> tuple[Settings, Settings]:
    """Give the settings with their speeds, and again with a scheme in place of `auto`."""
    accounts = air.accounts
    settings = replace(settings, **accounts.measured_speeds)
    has_speeds = settings.map_bytes_per_s and settings.reduce_bytes_per_s
    must_choose = settings.scheme == AUTO and not accounts.chosen_settings
    if must_choose or not has_speeds:
        profile = profile_start(job, dataset, settings, len(air.control.alive))
        accounts.measured_speeds = {
            "map_bytes_per_s": profile.map_bytes_per_s,
            "reduce_bytes_per_s": profile.reduce_bytes_per_s,
        }
        settings = replace(settings, **accounts.measured_speeds)
        if must_choose:
            before, after = asdict(settings), asdict(_chosen(settings, profile, air))
            accounts.chosen_settings = {k: v for k, v in after.items() if v != before[k]}
    return settings, replace(settings, **accounts.chosen_settings)


def _chosen(settings: Settings, profile: JobProfile, air: Air) -> Settings:
    """Choose, on the job's clock. The sample's map, the sounding and the early work overlap."""
    timeline, account = air.timeline, air.accounts.stage(1)
    if (effort := effort_for(settings, profile, air.link)) >= Effort.SOUNDING:
        air.sound(for_a_plan=effort == Effort.LOOKING)
        with air.holding("sounding", timeline.now):
            pass
    way, early_s, late_s = choose(settings, profile, air.link, effort)
    fastest = way.cluster.speeds.index(max(way.cluster.speeds)) + 1
    timeline.reach(
        timeline.work(fastest, "map", Time(), Time(profile.sample_s, profile.sample_s)),
        timeline.work(COORDINATOR, "plan", Time(), Time(early_s, early_s)),
    )
    timeline.reach(timeline.work(COORDINATOR, "plan", timeline.now, Time(late_s, late_s)))
    account.mapping_s += timeline.take_busy_s("map")
    account.plan_s += timeline.take_busy_s("plan")
    account.close(0.0, timeline.now.job_s, 0.0)
    timeline.start_wall_clock()
    return way.written_into(settings)
