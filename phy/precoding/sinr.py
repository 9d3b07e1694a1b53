"""The SINRs that precoded layers will have, after each listener's linear MMSE receiver.

With g the gains of a wanted layer at a listener's antennas, and M the covariance of all that
arrives there and is not known,

    q = gᴴ·M⁻¹·g,   SINR = q / (1 - q)

Channels are in units of each antenna's noise amplitude.
"""

import numpy as np

from phy.arrays import Bytes, Complex, Floats, Indices
from phy.kernels.jit import kernel, subkernel
from phy.precoding.precoders import KNOWS, NULLED, WANTS


@kernel
def predict_sinr(
    channel: Complex,
    weights: Complex,
    nulls: Bytes,
    hears: Bytes,
    nodes: tuple[Indices, Indices],
    errors: Floats,
    impairments: tuple[float, float, float],
) -> Floats:
    """Give [wanted layer, subcarrier] SINRs, for each listener in turn.

    `channel` is [antenna, port, subcarrier], and `weights` [layer, port, subcarrier]. `nulls` are
    the precoder's [layer, antenna] roles, and `hears` the [layer, listener] ones. `nodes` owns each
    [antenna, 1] and each [port]. `errors` is the power by which each [antenna, port] is out.

    `impairments` are each sender's phase variance in rad², the distortion over a port's power,
    which passes through its channel, and the ISI over the received power, which is white.
    """
    (phase_variance, distortion, isi), (listeners, senders) = impairments, nodes
    (layers, ports, width), most = weights.shape, min(len(channel), 4)
    sent, wanted_count = np.zeros((ports, width), np.float32), 0
    for layer in range(layers):
        for m in range(ports):
            for c in range(width):
                sent[m, c] += _power(weights[layer, m, c])
        for role in hears[layer]:
            wanted_count += role == WANTS
    sinr, gains = np.empty((wanted_count, width)), np.empty((layers, most, width), np.complex64)
    covariance, part = np.empty((most, most, width), np.complex128), np.empty(width, np.complex64)
    solved, first, row = np.empty(most, np.complex128), 0, 0
    for listener in range(hears.shape[1]):
        count = 1
        while first + count < len(channel) and listeners[first + count, 0] == listeners[first, 0]:
            count += 1
        for a in range(count):
            for b in range(a + 1):
                for c in range(width):
                    covariance[a, b, c] = a == b
                share = distortion + isi * (a == b)
                for m in range(ports):
                    for c in range(width):
                        cross = channel[first + a, m, c] * channel[first + b, m, c].conjugate()
                        covariance[a, b, c] += cross * (share * sent[m, c])
            for layer in range(layers):
                if hears[layer, listener] == KNOWS:
                    continue
                # Only a null that must hold suffers from errors of CSI and of a sender's phase.
                leaks = hears[layer, listener] == NULLED and nulls[layer, first] == NULLED
                for c in range(width):
                    gains[layer, a, c] = part[c] = 0
                for m in range(ports):
                    for c in range(width):
                        part[c] += channel[first + a, m, c] * weights[layer, m, c]
                    for c in range(width * leaks):
                        covariance[a, a, c] += errors[first + a, m] * _power(weights[layer, m, c])
                    if m == ports - 1 or senders[m] != senders[m + 1]:
                        for c in range(width):
                            covariance[a, a, c] += leaks * phase_variance * _power(part[c])
                            gains[layer, a, c] += part[c]
                            part[c] = 0
                for b in range(a + 1):
                    for c in range(width):
                        mine = np.complex128(gains[layer, a, c])
                        covariance[a, b, c] += mine * gains[layer, b, c].conjugate()
        for c in range(width):
            _factorise(covariance, count, c)
        for layer in range(layers):
            if hears[layer, listener] == WANTS:
                for c in range(width):
                    q = _quadratic(covariance, count, c, gains, layer, solved)
                    sinr[row, c] = q / max(1 - q, 1e-12)
                row += 1
        first += count
    return sinr


@subkernel
def _power(value: complex) -> float:
    return value.real**2 + value.imag**2


@subkernel
def _factorise(matrix: Complex, count: int, c: int) -> None:
    """Turn the lower triangle of matrix[:, :, c] into L and D of L·D·Lᴴ."""
    for a in range(1, count):
        for b in range(a + 1):
            value = matrix[a, b, c]
            for k in range(b):
                value -= matrix[a, k, c] * matrix[b, k, c].conjugate() * matrix[k, k, c].real
            matrix[a, b, c] = value if a == b else value * (1 / matrix[b, b, c].real)


@subkernel
def _quadratic(
    factors: Complex, count: int, c: int, gains: Complex, layer: int, solved: Complex
) -> float:
    total = 0.0
    for a in range(count):
        solved[a] = gains[layer, a, c]
        for b in range(a):
            solved[a] -= factors[a, b, c] * solved[b]
        total += _power(solved[a]) / factors[a, a, c].real
    return total
