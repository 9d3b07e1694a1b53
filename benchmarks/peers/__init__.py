"""Other software modems, measured as payload bits per CPU second on 1000-byte uncoded QPSK."""

from peers.gnuradio_ofdm import gnuradio_loopback_rate, gnuradio_rates
from peers.liquid import liquid_rates

__all__ = ["gnuradio_loopback_rate", "gnuradio_rates", "liquid_rates"]
