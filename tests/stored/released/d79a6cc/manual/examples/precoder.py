"""A precoder: plain zero-forcing, with equal power for each stream.

hcmr run wordcount book.txt --scheme packed --set link.precoder=precoder.py
"""

import numpy as np

WANTS, NULLED = 1, 2


def precode(channel, roles):
    """Turn a [listener, sender, carrier] channel into [stream, sender, carrier] weights."""
    weights = np.zeros((*roles.sends.shape, channel.shape[2]), complex)
    for stream, (sends, hears) in enumerate(zip(roles.sends, roles.hears, strict=True)):
        senders = np.flatnonzero(sends)
        listeners = [np.flatnonzero(hears == WANTS)[0], *np.flatnonzero(hears == NULLED)]
        matrices = channel[listeners][:, senders].transpose(2, 0, 1)  # [carrier, listener, sender]
        beam = np.linalg.pinv(matrices)[:, :, 0].T  # reaches the first listener and no other
        weights[stream, senders] = beam / np.linalg.norm(beam, axis=0)
    return 10 * weights  # too strong, so the link scales them down to the power limit


if __name__ == "__main__":
    import hcmr_app

    for precoder in (__file__, "zf", "rzf"):
        link = {"precoder": precoder}
        report = hcmr_app.run("wordcount", [np.__file__], scheme="packed", snr=15, link=link).report
        print(f"{1e3 * report['airtime_s']:.2f} ms with {precoder}")
