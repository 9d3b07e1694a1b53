"""Run before any FFT block is made, so that FFTW picks its plans by rule and not by trial.

GNU Radio asks for trials. Debian's FFTW for Arm has no cycle counter, so they take 2 to 12 s of CPU
for each size and direction, under a lock that holds up every other flowgraph.
"""

import ctypes
from contextlib import suppress

from gnuradio import fft

with suppress(AttributeError):  # a build that hides FFTW only starts more slowly
    fftw = ctypes.CDLL(fft.fft_python.__file__)
    fftw.fftwf_init_threads()  # first, as in GNU Radio, or the user's stored plans are discarded
    fftw.fftwf_set_timelimit(ctypes.c_double(0))
