"""The waveform: carriers, symbols, the preamble and training."""
