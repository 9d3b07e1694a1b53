"""The unbiased linear MMSE filter for one stream, on each subcarrier.

With g the stream's gains at the antennas, and C the covariance of all that disturbs it,

    SINR = gᴴ C⁻¹ g,   filter = gᴴ C⁻¹ / SINR

(Tse and Viswanath, "Fundamentals of Wireless Communication", chapter 8). C is only ever held as
L·D·Lᴴ, with L unit lower triangular, since in float32 strong interferers would swamp its noise.
"""

from phy.arrays import Complex, Floats
from phy.kernels import simd
from phy.kernels.jit import inlined_subkernel, subkernel
from phy.kernels.simd import LANES, load, store


@inlined_subkernel
def _add_interferer(gains: Complex, power: float, lower: Complex, pivots: Floats) -> None:
    """Add power · gains·gainsᴴ to L·D·Lᴴ. The diagonal of `lower` is free, and holds L⁻¹·gains."""
    antennas, used = gains.shape
    diagonal = (antennas + 1) * used
    for at in range(0, used, LANES):
        for a in range(antennas):
            store(lower, a * diagonal + at, load(gains, a * used + at))
        weight = simd.broadcast(power, load(pivots, at))
        for a in range(antennas):
            part, before = load(lower, a * diagonal + at), load(pivots, a * used + at)
            after = before + weight * simd.power(part)
            store(pivots, a * used + at, after)
            for b in range(a + 1, antennas):
                entry = (b * antennas + a) * used + at
                rest = load(lower, b * diagonal + at) - part * load(lower, entry)
                store(lower, b * diagonal + at, rest)
                lean = simd.conjugate(part) * (weight / after)
                store(lower, entry, load(lower, entry) + rest * lean)
            weight = weight * (before / after)


@subkernel
def design_filter(
    paths: Complex, powers: Floats, wanted: int, noise: Floats, lower: Complex, pivots: Floats,
    taps: Complex, sinr: Floats,
) -> None:  # fmt: skip
    """Fill taps[antenna, subcarrier] and sinr[subcarrier] for the `wanted` one of some signals.

    They arrive by paths[signal, antenna, subcarrier] with powers[signal], in noise[antenna,
    subcarrier]. lower[antenna, antenna, subcarrier] and `pivots`, shaped as `noise`, are scratch.
    """
    antennas, used = noise.shape
    for at in range(0, noise.size, LANES):
        store(pivots, at, load(noise, at))
    for at in range(0, lower.size, LANES):
        store(lower, at, simd.complex_zero())
    for signal in range(len(paths)):
        if signal != wanted and powers[signal] > 0:
            _add_interferer(paths[signal], powers[signal], lower, pivots)
    for at in range(0, used, LANES):
        total = simd.power(simd.complex_zero())
        for a in range(antennas):  # L⁻¹·g
            part = load(paths, (wanted * antennas + a) * used + at)
            for b in range(a):
                entry = load(lower, (a * antennas + b) * used + at)
                part = part - entry * load(taps, b * used + at)
            store(taps, a * used + at, part)
            total = total + simd.power(part) / load(pivots, a * used + at)
        store(sinr, at, total)
        scale = 1 / simd.maximum(total, 1e-30)
        for a in range(antennas - 1, -1, -1):  # (L⁻¹·g)ᴴ · D⁻¹ · L⁻¹
            tap = simd.conjugate(load(taps, a * used + at)) * (1 / load(pivots, a * used + at))
            tap = tap * scale
            for b in range(a + 1, antennas):
                tap = tap - load(taps, b * used + at) * load(lower, (b * antennas + a) * used + at)
            store(taps, a * used + at, tap)
