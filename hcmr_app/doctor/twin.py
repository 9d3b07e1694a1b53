"""A twin of a bench: what the doctor measured, as settings for the simulated radio."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from hcmr_app.doctor.flaws import PhaseNoise
from phy.errors import BadInput
from phy.radio.interface import RadioInfo

LEAST_DISTORTION = 1e-6
HEADING = """\
# A twin of {count} radios, measured by `hcmr doctor --save`. Give it to --config, with the
# cluster's options for {count} nodes. It describes the room as it was, keeping still.

"""


def check_destination(path: Path, unit_count: int, overwrite: bool) -> None:
    """Refuse, before anything is sent, a twin that could not be measured or saved."""
    if unit_count < 2:
        raise BadInput("--save measures links, so it needs two units or more.")
    if path.is_dir() or not path.parent.is_dir():
        raise BadInput(f"Cannot write {path}. Give --save a file in a folder that exists.")
    if path.exists() and not overwrite:
        raise BadInput(f"{path} exists. Choose another name, or add --overwrite.")


def twin_settings(
    info: RadioInfo, links: Mapping[str, Any], phase_noise: PhaseNoise, distortion: float
) -> dict[str, Any]:
    """`links` is a report's measurements.channel, and `distortion` a share of the power sent."""
    channel = {
        "lead_time_s": info.lead_samples / info.sample_rate_hz,
        "turnaround_s": info.turnaround_samples / info.sample_rate_hz,
        "jitter_deg": round(min(phase_noise.jitter_deg, 180), 3),
        "phase_walk_deg": round(min(phase_noise.phase_walk_deg * 1e-3**0.5, 180), 4),
        "phase_walk_interval_s": 1e-3,
        "frequency_walk_hz": round(min(phase_noise.frequency_walk_hz * 25e-3**0.5, 1000), 3),
        "frequency_walk_interval_s": 25e-3,
        "transmit_evm_db": round(10 * math.log10(min(max(distortion, LEAST_DISTORTION), 1)), 1),
        "measured_channel": links,
    }
    return {"radio": "sim", "channel": channel}


def save_twin(path: Path, settings: dict[str, Any]) -> None:
    count = len(settings["channel"]["measured_channel"]["clock_ppm"])
    try:
        path.write_bytes(HEADING.format(count=count).encode() + msgspec.toml.encode(settings))
    except OSError as error:
        raise BadInput(f"Cannot write {path} ({error.strerror}). Choose another --save.") from None
