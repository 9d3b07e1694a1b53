"""The channel as a GNU Radio flowgraph, which `--radio gnuradio` runs in a helper process.

It needs only GNU Radio. channel.grc draws `Channel` for Companion. Signals pass as overlapping
rows, each with a frequency response of its own (overlap-save), so one pass serves many links:

    arrived   = IFFT(FFT(row) · response of the link)
    converted = IFFT(FFT(row) · response of a fractional delay) · exp(j·phase)

The second is a node's sample clock and mixer, for senders and listeners alike. Every block gives
one item for each that it takes, so the graph runs for a whole job and streams never slip.
"""

import mmap
import runpy
from collections.abc import Callable
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np
from gnuradio import analog, blocks, fft, gr
from numpy.lib.stride_tricks import sliding_window_view

runpy.run_path(str(Path(__file__).with_name("quick_fftw.py")))

_SAMPLE_BYTES = gr.sizeof_gr_complex
_BUFFER_SAMPLES = 2**19  # a usual pass fits, so each block wakes once for it

Move = Callable[[slice, np.ndarray], Any]  # between some rows of a pass and the graph's buffer


class Channel(gr.hier_block2):
    """In: a link's rows and responses; a clock's rows, responses and phase. Out: one for each."""

    def __init__(self, link_size: int, clock_size: int) -> None:
        link_bytes, clock_bytes = link_size * _SAMPLE_BYTES, clock_size * _SAMPLE_BYTES
        inputs = [link_bytes, link_bytes, clock_bytes, clock_bytes, gr.sizeof_float]
        super().__init__(
            "hcmr channel",
            gr.io_signature.makev(5, 5, inputs),
            gr.io_signature.makev(2, 2, [link_bytes, _SAMPLE_BYTES]),
        )
        self.connect(self._filtered((self, 0), (self, 1), link_size), (self, 0))
        delayed = self._filtered((self, 2), (self, 3), clock_size)
        resampled = self._fed(blocks.vector_to_stream(_SAMPLE_BYTES, clock_size), 1, delayed)
        carrier = self._fed(analog.phase_modulator_fc(1), 1, (self, 4))
        mixer = self._fed(blocks.multiply_cc(), 1, resampled, carrier)
        mixer.set_output_multiple(clock_size)  # or SIMD rounding would depend on the scheduler
        self.connect(mixer, (self, 1))

    def _filtered(self, rows: Any, responses: Any, size: int) -> Any:
        spectra = self._fed(fft.fft_vcc(size, True, []), size, rows)
        shaped = self._fed(blocks.multiply_cc(size), size, spectra, responses)
        return self._fed(fft.fft_vcc(size, False, []), size, shaped)

    def _fed(self, block: Any, item_samples: int, *inputs: Any) -> Any:
        block.set_min_output_buffer(_BUFFER_SAMPLES // item_samples)
        for port, upstream in enumerate(inputs):
            self.connect(upstream, (block, port))
        return block


class _End(gr.sync_block):
    """A source or sink of rows, whose ports carry each as one vector or as `size` items."""

    def __init__(self, size: int, is_vector: bool, dtype: type, is_source: bool) -> None:
        signature = [(dtype, size) if is_vector else dtype]
        ports = (None, signature) if is_source else (signature, None)
        super().__init__("hcmr rows", *ports)
        self.passes: SimpleQueue[tuple[int, Move]] = SimpleQueue()  # each one's number of rows
        self.finished: SimpleQueue[None] = SimpleQueue()
        self._size, self._row_items = size, 1 if is_vector else size
        self._done = self._count = 0
        self.set_output_multiple(self._row_items)
        if is_source:
            self.set_min_output_buffer(_BUFFER_SAMPLES // size * self._row_items)

    def work(self, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> int:
        if self._done == self._count:
            self._done, (self._count, self._move) = 0, self.passes.get()
        rows = (inputs or outputs)[0].reshape(-1, self._size)[: self._count - self._done]
        self._move(slice(self._done, self._done + len(rows)), rows)
        self._done += len(rows)
        if inputs and self._done == self._count:
            self.finished.put(None)
        return len(rows) * self._row_items


class Server:
    """Passes rows from memory that hcmr shares, through the graph, and back there.

    Arrays arrive as bytes, since the two sides may have different versions of NumPy.
    """

    def __init__(
        self, link_size: int, clock_size: int, delays: bytes, width: int, graph: Any = Channel
    ) -> None:
        """`delays` is float32[fraction, width], the taps of each fractional delay."""
        self._link_size, self._clock_size = link_size, clock_size
        self._delays = _responses(np.frombuffer(delays, np.float32), width, clock_size)
        self._steps = np.arange(-width, clock_size - width, dtype=np.float32)
        self._width = width
        sizes = link_size, link_size, clock_size, clock_size
        sources = [_End(size, True, np.complex64, True) for size in sizes]
        sources.append(_End(clock_size, False, np.float32, True))
        arrived = _End(link_size, True, np.complex64, False)
        converted = _End(clock_size, False, np.complex64, False)
        self._link, self._clock = [*sources[:2], arrived], [*sources[2:], converted]

        channel = graph(link_size=link_size, clock_size=clock_size)
        self._graph = gr.top_block(catch_exceptions=False)
        for port, source in enumerate(sources):
            self._graph.connect(source, (channel, port))
        for port, sink in enumerate((arrived, converted)):
            self._graph.connect((channel, port), sink)
        self._graph.start()

    def version(self) -> str:
        return gr.version()

    def share(self, path: str) -> None:
        with open(path, "r+b") as file:
            self._memory = np.frombuffer(mmap.mmap(file.fileno(), 0), np.complex64)

    def propagate(self, out: int, starts: bytes, links: bytes, taps: bytes, tap_count: int) -> None:
        """Filter the row at each start with its link's taps, complex64[link, tap_count]."""
        responses = _responses(np.frombuffer(taps, np.complex64), tap_count, self._link_size)
        self._pass(self._link, out, tap_count - 1, starts, responses, links)

    def convert(self, out: int, starts: bytes, fractions: bytes, phases: bytes) -> None:
        """Delay and turn the row at each start. `phases` is float32[(first, step), row]."""
        firsts, steps = np.frombuffer(phases, np.float32).reshape(2, -1, 1)

        def ramps(rows: slice, buffer: np.ndarray) -> None:
            np.multiply(steps[rows], self._steps, out=buffer)
            buffer += firsts[rows]

        self._pass(self._clock, out, self._width, starts, self._delays, fractions, ramps)

    def _pass(
        self,
        ends: list[_End],
        out: int,
        overlap: int,
        starts: bytes,
        responses: np.ndarray,
        choices: bytes,
        *more: Move,
    ) -> None:
        """Write each row's result, less its first `overlap` samples, end to end from `out`."""
        row_starts, chosen = np.frombuffer(starts, np.int64), np.frombuffer(choices, np.int64)
        count, size = len(row_starts), responses.shape[1]
        windows = sliding_window_view(self._memory, size)
        results = self._memory[out:][: count * (size - overlap)].reshape(count, -1)
        moves: list[Move] = [
            lambda rows, buffer: np.copyto(buffer, windows[row_starts[rows]]),
            lambda rows, buffer: responses.take(chosen[rows], 0, buffer, "clip"),
            *more,
            lambda rows, buffer: np.copyto(results[rows], buffer[:, overlap:]),
        ]
        for end, move in zip(ends, moves, strict=True):
            end.passes.put((count, move))
        ends[-1].finished.get()


def _responses(taps: np.ndarray, tap_count: int, size: int) -> np.ndarray:
    """[filter, size], scaled for GNU Radio's inverse FFT, which does not divide."""
    return (np.fft.fft(taps.reshape(-1, tap_count), size) / size).astype(np.complex64)
