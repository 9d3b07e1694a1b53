"""Name what slowed the link most, from what the listeners and the coordinator measured.

Each cause is charged the share of the rate that would come back without it.
"""

import math
from collections.abc import Sequence
from statistics import median
from typing import Any

import numpy as np

from mac.ofdm.facts import LinkFacts
from mac.ofdm.room import GAP
from phy.receiver.compare import decibels
from phy.receiver.residue import Residue

type Burst = dict[str, Any]  # as `BurstLog` notes it, with powers over the noise

NOTABLE_LOSS = 0.03
GOOD_LINK = 10**2.5  # an SNR that is not called weak
LONG_SPREAD_SAMPLES = 1.5  # rms; such echoes need about twice the usual prefix
ENOUGH_SPREADS = 7  # a prefix this many times the rms delay spread holds the echoes
LEAST_DOPPLER_HZ = 0.5
LEAST_EXCESS = 0.1  # of the noise; less may be only the error of measuring it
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
    wanted, leak, excess, to_null, samples, weights = (
        np.array([burst[name] for burst in bursts])
        for name in ("wanted", "leak", "excess", "to_null", "samples", "weight")
    )
    links, moving = [np.array(burst["links"]) for burst in bursts], _is_moving(facts)
    # Of the excess, movement can explain as much as the channels changed within the burst.
    turn_rad = math.tau * facts.doppler_hz * samples / facts.sample_rate_hz
    excess = np.maximum(excess, 0)
    blurred = np.minimum(excess, turn_rad**2 / 12 * [each.sum() for each in links])
    # Two senders whose phases are θ apart leak θ²/2 of what they null.
    apart_rad = [np.radians(burst["phase_errors_deg"] or 0.0) for burst in bursts]
    turned = np.minimum(to_null * [np.mean(each**2) / 2 for each in apart_rad], leak)
    if moving:  # which turns each channel about as much as it reshapes it
        turned = np.maximum(2 * turned - leak, 0)
    strength = np.exp([np.log(np.clip(each / GOOD_LINK, 1e-6, 1)).mean() for each in links])
    spoilers = {
        "echoes": shares.echoes * (excess - blurred),
        "movement": (leak - turned) * moving + blurred,
        "distortion": (1 - shares.echoes - shares.phase_noise) * (excess - blurred),
        "phase noise": shares.phase_noise * (excess - blurred) + turned,
        "a weak link": (1 + (leak - turned) * (not moving)) * (1 - strength),
    }

    def bits(removed: np.ndarray | float) -> np.ndarray:
        return np.clip(np.log2(1 + wanted / (1 + leak + excess - removed) / GAP), 1e-9, TOP_BITS)

    losses = {
        cause: 1 - float(np.average(bits(0) / bits(power), weights=weights * samples))
        for cause, power in spoilers.items()
    }
    if _has_long_echoes(facts):
        losses["echoes"] += facts.waveform.prefix_samples / facts.waveform.symbol_samples / 2
    losses["movement"] += facts.sounding_share * moving
    return losses


def _is_moving(facts: LinkFacts) -> bool:
    return facts.doppler_hz > LEAST_DOPPLER_HZ


def _has_long_echoes(facts: LinkFacts) -> bool:
    return facts.delay_spread_s * facts.sample_rate_hz > LONG_SPREAD_SAMPLES


def diagnose(bursts: Sequence[Burst], shares: Residue, facts: LinkFacts) -> dict[str, str] | None:
    """Give the `cause` and some `advice`; None if nothing slowed the link notably."""
    if not bursts:
        return None
    losses = rate_losses(bursts, shares, facts)
    # The link avoids these by slower slots, rounds and waveforms, so bursts show little of them.
    evident = {
        "echoes": _has_long_echoes(facts),
        "movement": _is_moving(facts),
        "phase noise": not facts.coherent and any(len(burst["links"]) > 1 for burst in bursts),
    }
    notable = [cause for cause, loss in losses.items() if loss > NOTABLE_LOSS or evident.get(cause)]
    if not notable:
        return None
    cause = max(notable, key=losses.__getitem__)
    return {"cause": cause, "advice": _advice(cause, bursts, facts)}


def _advice(cause: str, bursts: Sequence[Burst], facts: LinkFacts) -> str:
    if cause == "echoes":
        spread_s, prefix = facts.delay_spread_s, facts.waveform.prefix_samples
        seen = f"they spread over {1e9 * spread_s:.0f} ns rms, and the prefix of {prefix} samples"
        if prefix < ENOUGH_SPREADS * spread_s * facts.sample_rate_hz:
            return (
                f"{seen} is short. Lengthen link.prefix_samples and link.fft_size, or leave them "
                "unset to have them chosen."
            )
        return (
            f"{seen} takes {prefix / facts.waveform.symbol_samples:.0%} of the time. Left "
            "unset, link.fft_size and link.prefix_samples are chosen to make that loss least."
        )
    if cause == "movement":
        return (
            f"the rms Doppler is about {facts.doppler_hz:.2g} Hz. Slots without nulls, as in "
            "scheme=nullfree, suffer least, and a higher link.control_rate_bps cheapens feedback."
        )
    if cause == "distortion":
        level_db = decibels(median(b["excess"] / (sum(b["links"]) or 1) for b in bursts))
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
    links = [
        (snr_db, f"node {listener} hears node {sender} at {snr_db:.0f} dB. ")
        for listener, row in enumerate(facts.link_snr_db, 1)
        for sender, snr_db in enumerate(row, 1)
        if snr_db is not None
    ]
    return min(links, default=(0, ""))[1] + (
        "scheme=adaptive picks the strong links and beamforms, and a higher snr or transmit gain "
        "lifts them all."
    )
