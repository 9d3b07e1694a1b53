"""The steps that Plutos take together between opening and the first beacon."""

from collections.abc import Iterator
from statistics import median

from phy.errors import RunFailed
from phy.radio.devices.steps import Ask, Statuses, identify, level
from phy.radio.pluto.settings import MIN_SAMPLE_RATE_HZ, PlutoSettings

RATE_STEP = 0.8  # between the rates at which the cables are tried


def bring_up(ask: Ask) -> None:
    """Bring the carriers together, start every unit's streams, and fix its receive gain."""
    trim(ask)
    ask("prepare", "start")
    level(ask)


def trim(ask: Ask) -> Statuses:
    """One unit sends tones, and all that hear them move to the median of their carriers.

    Otherwise the edges of the band would fall outside the others' filters, and each unit's leakage
    would lie on a used carrier.
    """
    statuses = identify(ask)
    if len(statuses) < 2 or not all(status["trim"] for status in statuses.values()):
        return statuses
    ask("prepare", "call", min(statuses))
    errors_ppm = [status["carrier_ppm"] for status in ask("prepare", "compare").values()]
    return ask("prepare", "trim", median([ppm for ppm in errors_ppm if ppm is not None] or [0]))


def check_carriers(ask: Ask) -> Iterator[str]:
    for node, status in trim(ask).items():
        moved = "{carrier_ppm:+.2f} ppm from unit 1; moved by {trim_ppm:+.2f} ppm"
        how = "not trimmed" if status["carrier_ppm"] is None else moved.format(**status)
        yield f"{node}: xo_correction {status['xo_correction_hz']}; {how}"


def check_cables(ask: Ask, settings: PlutoSettings) -> Iterator[str]:
    """Find the highest rate that all units stream at once, with their transmitters off."""
    wanted_hz, highest_hz = round(settings.sample_rate_hz), settings.highest_rate_hz
    rates_hz = {wanted_hz, round(MIN_SAMPLE_RATE_HZ)}
    while highest_hz > MIN_SAMPLE_RATE_HZ:
        rates_hz.add(int(highest_hz // 1e5 * 1e5))
        highest_hz *= RATE_STEP
    for rate_hz in sorted((hz for hz in rates_hz if hz >= MIN_SAMPLE_RATE_HZ), reverse=True):
        statuses = ask("prepare", "try_rate", rate_hz)
        ask("prepare", "end_rate_trial")
        slow = [str(node) for node, status in statuses.items() if not status["carries_rate"]]
        verdict = f"samples lost at {', '.join(slow)}" if slow else "no samples lost"
        yield f"{rate_hz / 1e6:g} MS/s both ways: {verdict}"
        if not slow:
            break
    if slow or rate_hz < wanted_hz:
        lower = "" if slow else f"Set pluto.sample_rate_hz to {rate_hz} or less. "
        raise RunFailed(
            f"The bench cannot carry {wanted_hz / 1e6:g} MS/s. {lower}It may help to raise "
            "pluto.lead_time_s, or to put fewer units on each USB controller."
        )
