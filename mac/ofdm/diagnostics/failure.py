"""Name why bytes do not get through on some links, from what the nodes measured."""

from collections.abc import Collection

from mac.ofdm.coordinator.csi import Csi
from mac.ofdm.protocol.commands import ExamineSync
from phy.ofdm.waveform import Waveform
from phy.receiver.compare import decibels
from phy.sync.acquisition import DEFAULT_MAX_OFFSET
from phy.sync.burst import Sighting

AMPLE_SNR = 5.0  # at which noise stops neither synchronisation nor the slowest MCS
RUINOUS = 0.03  # of the received power, or in rad²
LONG_SPREAD_SAMPLES = 6  # rms; such echoes outlast the prefix of the synchronisation burst

_STEADIER = "lower channel.phase_walk_deg and channel.jitter_deg, or give the radios one reference"
_SHORTER = "lower the sample rate or channel.delay_spread_s"


def explain(csi: Csi, waveform: Waveform, links: Collection[tuple[int, int]], dead: bool) -> str:
    air, estimates, rate_hz = csi.air, csi.estimates, csi.air.info.sample_rate_hz
    nodes = sorted({node for link in links for node in link} & air.control.alive)
    answers = air.control.network.call(dict.fromkeys(nodes, ExamineSync()))
    sightings = {node: Sighting(*answer) for node, answer in answers.items() if answer}
    cfo_hz = max((abs(one.cfo_hz or 0) for one in sightings.values()), default=0)
    if cfo_hz > 0.8 * DEFAULT_MAX_OFFSET * rate_hz:
        return (
            f"The carrier offset between nodes reaches {cfo_hz / 1e3:,.0f} kHz, and they can "
            f"follow only {DEFAULT_MAX_OFFSET:.0%} of the sample rate. Raise the sample rate, "
            "or lower the carrier frequency or channel.clock_error_ppm."
        )
    unlocked = [one.snr for node, one in sightings.items() if node not in air.synchronised]
    measured = [csi.powers[k, m] for m, k in links if csi.known[k, m]]
    if air.settings.mcs and not unlocked:
        return f"They do not carry link.mcs = {air.settings.mcs}: unset it, or raise the SNR."
    if max(unlocked or measured, default=0) < AMPLE_SNR:
        return "Raise the SNR (--snr, or the radios' gain), or move the nodes closer."

    if estimates.phase_walk * waveform.fft_size > RUINOUS / 100:
        return f"Phase noise or fast movement spoils the signals: lower the Doppler, {_STEADIER}."
    if estimates.delay_spread > LONG_SPREAD_SAMPLES or estimates.isi(waveform) > RUINOUS:
        cure = _SHORTER if air.settings.prefix_samples is None else "unset link.prefix_samples"
        spread_ns = 1e9 * estimates.delay_spread / rate_hz
        return (
            f"Echoes outlast the prefix, with {spread_ns:,.0f} ns of delay spread or more: {cure}."
        )
    if unlocked:
        return (
            "The lead's signal is strong but cannot be read. If its echoes are too long, "
            f"{_SHORTER}. If its phase is too restless, {_STEADIER}."
        )
    if estimates.distortion > RUINOUS:
        return (
            f"Distortion is {decibels(estimates.distortion):.0f} dB of the received power, so more "
            "power will not help. Lower channel.transmit_evm_db, or the radios' gains."
        )
    if dead:
        return "The signals are strong, yet no MCS suits them. Run `hcmr doctor` on real radios."
    return "Raise link.rate_margin_db or link.max_attempts."
