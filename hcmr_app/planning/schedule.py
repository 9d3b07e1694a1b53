"""To be deleted once its callers use `Placement.even_schedule`."""

from hcmr_app.planning.placement import Placement, Schedule


def even_schedule(placement: Placement) -> Schedule:
    return placement.even_schedule
