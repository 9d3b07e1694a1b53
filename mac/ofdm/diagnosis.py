"""Name what slowed the link most, from what the listeners and the coordinator measured.

Each cause is charged the share of the rate that would come back without it.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mac.ofdm.facts import LinkFacts
from phy.receiver.compare import decibels
from phy.receiver.residue import Residue

Burst = dict[str, Any]  # as `BurstLog` notes it, with powers over the noise

NOTABLE_LOSS = 0.03
GOOD_LINK_DB = 25.0  # a link this strong is not called weak
USUAL_SPREAD_SAMPLES = 1.25  # echoes this short are not charged for the prefix
LEAST_DOPPLER_HZ = 0.5
LEAST_EXCESS = 0.1  # of the noise; less may be only the error of measuring it
GAP = 2.0  # the codes need this many times the SINR that capacity does
TOP_BITS = 10.0  # in a cell, at the fastest MCS


def excess_shares(bursts: Sequence[Burst]) -> Residue:
    """Share out the noise that the pilots saw beyond thermal noise. The rest is distortion."""
    split = [burst for burst in bursts if "residue" in burst and math.isfinite(burst["error"])]
    parts, excess = np.zeros(3), LEAST_EXCESS
    for burst in split:
        echoes, phase_noise, image = burst["residue"]
        # The listener's radio acts on the whole signal, but each sender's only on its own part.
        unseen = 2 / (1 + 1 / len(burst["links"]))
        parts += np.array([echoes, unseen * phase_noise, unseen * image]) / burst["error"]
        excess += max(burst["excess"], LEAST_EXCESS) / burst["error"]
    parts = np.maximum(parts, 0)
    return Residue(*(parts / max(excess, parts.sum())).tolist())


def rate_losses(bursts: Sequence[Burst], shares: Residue, facts: LinkFacts) -> dict[str, float]:
    """Give the share of the rate that each cause took."""
    wanted, leak, excess, to_null, symbols = (
        np.array([burst[name] for burst in bursts])
        for name in ("wanted", "leak", "excess", "to_null", "symbols")
    )
    excess = np.maximum(excess, 0)
    # Two senders whose phases are θ apart leak θ²/2 of what they null.
    apart_rad = [np.radians(burst["phase_errors_deg"] or 0.0) for burst in bursts]
    turned = np.minimum(to_null * [np.mean(each**2) / 2 for each in apart_rad], leak)
    moving = facts.doppler_hz > LEAST_DOPPLER_HZ
    if moving:  # which turns each channel about as much as it reshapes it
        turned = np.maximum(2 * turned - leak, 0)
    good = 10 ** (GOOD_LINK_DB / 10)
    strength = np.array(
        [np.exp(np.log(np.clip(b["links"], 1e-3, good) / good).mean()) for b in bursts]
    )
    spoilers = {
        "echoes": shares.echoes * excess,
        "movement": (leak - turned) * moving,
        "distortion": (1 - shares.echoes - shares.phase_noise) * excess,
        "phase noise": shares.phase_noise * excess + turned,
        "a weak link": (1 + (leak - turned) * (not moving)) * (1 - strength),
    }

    def bits(removed: np.ndarray | float) -> np.ndarray:
        return (
            np.minimum(np.log2(1 + wanted / (1 + leak + excess - removed) / GAP), TOP_BITS) + 1e-9
        )

    losses = {
        cause: 1 - float(np.average(bits(0) / bits(power), weights=symbols))
        for cause, power in spoilers.items()
    }
    spread = facts.delay_spread_s * facts.sample_rate_hz
    prefix_share = facts.waveform.prefix_samples / facts.waveform.symbol_samples
    losses["echoes"] += prefix_share * (
        1 - USUAL_SPREAD_SAMPLES / max(spread, USUAL_SPREAD_SAMPLES)
    )
    losses["movement" if moving else "phase noise"] += facts.sounding_share
    return losses


def diagnose(bursts: Sequence[Burst], shares: Residue, facts: LinkFacts) -> dict[str, str] | None:
    """Give the `cause` and some `advice`; None if nothing took a notable share of the rate."""
    if not bursts:
        return None
    losses = rate_losses(bursts, shares, facts)
    cause = max(losses, key=losses.__getitem__)
    if not losses[cause] > NOTABLE_LOSS:
        return None
    return {"cause": cause, "advice": _advice(cause, bursts, facts)}


def _advice(cause: str, bursts: Sequence[Burst], facts: LinkFacts) -> str:
    if cause == "echoes":
        size, prefix = facts.waveform.fft_size, facts.waveform.prefix_samples
        return (
            f"they spread over {1e9 * facts.delay_spread_s:.0f} ns rms, and the prefix was "
            f"{prefix} samples to an FFT of {size}. A longer link.prefix_samples holds more of "
            "them, and a longer link.fft_size pays for it."
        )
    if cause == "movement":
        return (
            f"the channels change at about {facts.doppler_hz:.2g} Hz. scheme=nullfree needs no "
            "fresh nulls, and a higher link.control_rate_bps makes soundings cheaper."
        )
    if cause == "distortion":
        level_db = decibels(float(np.median([b["excess"] / sum(b["links"]) for b in bursts])))
        return (
            f"it is {level_db:.0f} dB of the received power, so more power will not help. Lower "
            "channel.transmit_evm_db, raise channel.amplifier_backoff_db, or on a Pluto lower "
            "pluto.tx_gain_db."
        )
    if cause == "phase noise":
        return (
            "scheme=nullfree needs no steady phases between senders, and a shorter "
            "link.round_samples or link.fft_size follows them faster."
        )
    snr_db, sender, listener = min(
        (snr_db, sender, listener)
        for listener, row in enumerate(facts.link_snr_db, 1)
        for sender, snr_db in enumerate(row, 1)
        if snr_db is not None
    )
    return (
        f"node {listener} hears node {sender} at {snr_db:.0f} dB. scheme=adaptive picks the strong "
        "links and beamforms, and a higher snr or transmit gain lifts them all."
    )
