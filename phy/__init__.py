"""Samples: OFDM, LDPC, acquisition, estimation, precoding, cancellation and radios."""
