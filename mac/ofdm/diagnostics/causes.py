"""Name what slowed the link most, from what the listeners and the coordinator measured.

Each cause is charged the share of the rate that would come back without it.
"""

import math
from collections.abc import Sequence
from statistics import median
from typing import Any

import numpy as np
from msgspec.structs import astuple

from mac.ofdm.coordinator.csi import Csi
from mac.ofdm.coordinator.numerology import capacity
from phy.ofdm.waveform import Waveform
from phy.precoding.feedback import BAND
from phy.receiver.compare import decibels
from phy.receiver.evm import EvmParts

type Burst = dict[str, Any]  # as `BurstLog` notes it, with powers over the noise

NOTABLE_LOSS = 0.03
GOOD_LINK = 10**2.5  # an SNR that is not called weak
LONG_SPREAD_SAMPLES = 1.5  # rms; such echoes need about twice the usual prefix
ENOUGH_SPREADS = 7  # a prefix this many times the rms delay spread holds the echoes
LEAST_DOPPLER_HZ = 0.5
LEAST_DISTORTION = 0.1  # of the noise; less may be only the error of measuring it


def distortion_shares(bursts: Sequence[Burst]) -> EvmParts:
    """Share out the noise that the pilots saw beyond thermal noise. The rest is distortion."""
    split = [burst for burst in bursts if "evm_parts" in burst and math.isfinite(burst["error"])]
    parts, spoilt = np.zeros(3), LEAST_DISTORTION
    for burst in split:
        echoes, phase_noise, image = burst["evm_parts"]
        # The listener's radio acts on the whole signal, but each sender's only on its own part.
        unseen = 2 / (1 + 1 / len(burst["links"]))
        parts += np.array([echoes, unseen * phase_noise, unseen * image]) / burst["error"]
        spoilt += max(burst["distortion"], LEAST_DISTORTION) / burst["error"]
    parts = np.maximum(parts, 0)
    return EvmParts(*(parts / max(spoilt, parts.sum())).tolist())


def rate_losses(
    bursts: Sequence[Burst], shares: EvmParts, csi: Csi, waveform: Waveform
) -> dict[str, float]:
    """Give the share of the goodput that each cause took."""
    wanted, leak, spoilt, to_null, samples, weights = (
        np.array([burst[name] for burst in bursts])
        for name in ("wanted", "leak", "distortion", "to_null", "samples", "weight")
    )
    links, moving = [np.array(burst["links"]) for burst in bursts], _is_moving(csi)
    # Of the spoilt, movement can explain as much as the channels changed within the burst.
    turn_rad = csi.estimates.doppler * samples
    spoilt = np.maximum(spoilt, 0)
    blurred = np.minimum(spoilt, turn_rad**2 / 12 * [each.sum() for each in links])
    # Two senders whose phases are θ apart leak θ²/2 of what they null.
    apart_rad = [np.radians(burst["phase_errors_deg"] or 0.0) for burst in bursts]
    turned = np.minimum(to_null * [np.mean(each**2) / 2 for each in apart_rad], leak)
    if moving:  # which turns each channel about as much as it reshapes it
        turned = np.maximum(2 * turned - leak, 0)
    strength = np.exp([np.log(np.clip(each / GOOD_LINK, 1e-6, 1)).mean() for each in links])
    spoilers = {
        "echoes": shares.echoes * (spoilt - blurred),
        "movement": (leak - turned) * moving + blurred,
        "distortion": (1 - shares.echoes - shares.phase_noise) * (spoilt - blurred),
        "phase noise": shares.phase_noise * (spoilt - blurred) + turned,
        "a weak link": (1 + (leak - turned) * (not moving)) * (1 - strength),
    }

    def bits(removed: np.ndarray | float) -> np.ndarray:
        return capacity(wanted / (1 + leak + spoilt - removed))

    airtime = csi.air.log.total(csi.air.owed)
    airtime_s = sum(astuple(airtime))
    data_share = (airtime.payload + airtime.padding + airtime.retransmission) / airtime_s
    losses = {
        cause: data_share
        * (1 - float(np.average(bits(0) / bits(power), weights=weights * samples)))
        for cause, power in spoilers.items()
    }
    if _has_long_echoes(csi):
        losses["echoes"] += waveform.prefix_samples / waveform.symbol_samples / 2
    else:  # a short job takes a short FFT and prefix by choice, and bears their ISI
        losses["echoes"] *= csi.air.settings.prefix_samples is not None
    losses["movement"] += csi.renewal_samples / csi.air.info.sample_rate_hz / airtime_s * moving
    return losses


def _doppler_hz(csi: Csi) -> float:
    return csi.estimates.doppler * csi.air.info.sample_rate_hz / math.tau


def _is_moving(csi: Csi) -> bool:
    """A change that noise hides, even over the whole job, has not been measured."""
    has_changed = (csi.estimates.doppler * csi.air.now) ** 2 > csi.estimates.floor
    return has_changed and _doppler_hz(csi) > LEAST_DOPPLER_HZ


def _has_long_echoes(csi: Csi) -> bool:
    return csi.estimates.delay_spread > LONG_SPREAD_SAMPLES


def diagnose(
    bursts: Sequence[Burst], shares: EvmParts, csi: Csi, waveform: Waveform
) -> dict[str, str] | None:
    """Give the `cause` and some `advice`; None if nothing slowed the link notably."""
    if not bursts:
        return None
    losses = rate_losses(bursts, shares, csi, waveform)
    # The link avoids these by slower slots, rounds and waveforms, so bursts show little of them.
    evident = {
        "echoes": _has_long_echoes(csi),
        "movement": _is_moving(csi),
        "phase noise": not csi.estimates.coherent
        and any(len(burst["links"]) > 1 for burst in bursts),
    }
    notable = [cause for cause, loss in losses.items() if loss > NOTABLE_LOSS or evident.get(cause)]
    if not notable:
        return None
    cause = max(notable, key=losses.__getitem__)
    return {"cause": cause, "advice": _advice(cause, bursts, csi, waveform)}


def _advice(cause: str, bursts: Sequence[Burst], csi: Csi, waveform: Waveform) -> str:
    if cause == "echoes":
        spread, prefix = csi.estimates.delay_spread, waveform.prefix_samples
        spread_s = spread / csi.air.info.sample_rate_hz
        seen = f"they spread over {1e9 * spread_s:.0f} ns rms, and the prefix of {prefix} samples"
        if prefix < ENOUGH_SPREADS * spread:
            return (
                f"{seen} is short. Lengthen link.prefix_samples and link.fft_size, or leave them "
                "unset to have them chosen."
            )
        return (
            f"{seen} takes {prefix / waveform.symbol_samples:.0%} of the time. Left "
            "unset, link.fft_size and link.prefix_samples are chosen to make that loss least."
        )
    if cause == "movement":
        return (
            f"the rms Doppler is about {_doppler_hz(csi):.2g} Hz. Slots without nulls, as in "
            "scheme=nullfree, suffer least, and a higher link.control_rate_bps cheapens feedback."
        )
    if cause == "distortion":
        level_db = decibels(median(b["distortion"] / (sum(b["links"]) or 1) for b in bursts))
        return (
            f"it is {level_db:.0f} dB of the received power, so more power will not help. Lower "
            "channel.transmit_evm_db, raise channel.amplifier_backoff_db, or on a Pluto lower "
            "pluto.tx_gain_db."
        )
    if cause == "phase noise":
        return (
            "slots without nulls, as in scheme=nullfree, suffer least. Beyond that it takes "
            "steadier oscillators: lower channel.jitter_deg and channel.phase_walk_deg, or give "
            "real radios one reference."
        )
    powers = np.where(csi.known, csi.powers, np.inf)
    listener, sender = np.unravel_index(powers.argmin(), powers.shape)
    weakest = f"node {listener} hears node {sender} at {decibels(BAND * powers.min()):.0f} dB. "
    return weakest * bool(csi.known.any()) + (
        "scheme=adaptive picks the strong links and beamforms, and a higher snr or transmit gain "
        "lifts them all."
    )
