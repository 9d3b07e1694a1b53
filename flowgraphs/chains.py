"""Users' chains, one for each node, which `--radio gnuradio` runs in a helper process.

It needs only GNU Radio. A flowgraph never says that it has given all that it will, so each chain
is measured before the run: how many samples it may hold back, and by how many it delays them.
After that it is known how much to wait for, and a chain that falls short has stalled.
"""

import inspect
import math
import runpy
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from queue import SimpleQueue
from types import ModuleType
from typing import Any

import numpy as np
from gnuradio import gr

runpy.run_path(str(Path(__file__).with_name("quick_fftw.py")))

MAX_LATENCY_SAMPLES = 8192
STALL_S = 10
_STOP_S = 3
_TRIAL_SAMPLES = (16384, 16385, 17000, 19001, 22777)
_PROBE_SAMPLES = 4096
_CLEAR_PEAK = 0.15  # of a correlation that is 1 for a pure delay, and under 0.06 for none
_DONE = -1

_news = threading.Condition()  # a sink has samples or has ended, or a block has raised
_raised: list[BaseException] = []


class RunFailed(Exception):
    """Arrives as hcmr's error of this name."""


class _Source(gr.sync_block):
    def __init__(self) -> None:
        super().__init__("hcmr source", None, [np.complex64])
        self.pieces: SimpleQueue[np.ndarray | None] = SimpleQueue()  # None ends the stream
        self._piece: np.ndarray | None = None

    def work(self, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> int:
        piece = self.pieces.get() if self._piece is None else self._piece
        if piece is None:
            return _DONE
        count = min(len(piece), len(outputs[0]))
        outputs[0][:count] = piece[:count]
        self._piece = piece[count:] if count < len(piece) else None
        return count


class _Sink(gr.sync_block):
    def __init__(self) -> None:
        super().__init__("hcmr sink", [np.complex64], None)
        self.samples = bytearray()  # not yet taken
        self.count = 0
        self.ended = False

    def work(self, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> int:
        with _news:
            if len(self.samples) > 2**28:  # no chain that keeps the rate gets this far ahead
                return _DONE
            self.samples += inputs[0].data
            self.count += len(inputs[0])
            _news.notify()
        return len(inputs[0])

    def stop(self) -> bool:
        with _news:
            self.ended = True
            _news.notify()
        return True


class _Chain:
    """A user's blocks, between a source and a sink of ours."""

    def __init__(self, *chained: Any) -> None:
        self._chained = chained
        self._graph = gr.top_block(catch_exceptions=False)  # a silent dead thread would be worse

    def start(self) -> None:
        """Measure the chain, and leave it running."""
        rng = np.random.default_rng(0)
        noise = (1j ** rng.integers(4, size=max(_TRIAL_SAMPLES))).astype(np.complex64)
        self._hold, self._surplus = self._measure_hold(noise)
        self._restart()
        self.delay = self._measure_delay(noise[:_PROBE_SAMPLES])
        self.least_latency = max((self.delay or 0) + self._hold, 0)
        if self.least_latency > MAX_LATENCY_SAMPLES:
            raise RunFailed(
                f"it delays or holds back {self.least_latency:,} samples. Keep that within"
                f" {MAX_LATENCY_SAMPLES:,}."
            )

    def push(self, samples: np.ndarray, latency: int) -> bytes:
        """Give as many samples as were pushed: those for the input of `latency` earlier."""
        first = self._fed - latency + (self.delay or 0)
        self._feed(samples)
        return self._take(first, first + len(samples))

    def stop(self) -> None:
        self._source.pieces.put(None)
        self._graph.stop()
        self._graph.wait()

    def _measure_hold(self, noise: np.ndarray) -> tuple[int, int]:
        """The most by which output can lag and lead the input, from streams that are run out."""
        counts = []
        for length in _TRIAL_SAMPLES:
            self._restart()
            self._feed(noise[:length])
            self._source.pieces.put(None)
            self._wait(lambda: self._sink.ended)
            self.stop()
            counts.append(self._sink.count)
            if abs(length - self._sink.count) >= MAX_LATENCY_SAMPLES // 2:
                raise self._rate_error()
            if counts == [*_TRIAL_SAMPLES[:2]]:
                return 0, 0
        lags = np.subtract(_TRIAL_SAMPLES, counts)[1:]  # a block may treat its first samples apart
        batch = math.gcd(*np.diff(counts[1:]).tolist())  # an FFT filter, for one, works in batches
        if np.ptp(lags) > batch:
            raise self._rate_error()
        return int(lags.min()) + batch, batch - int(lags.max())

    def _measure_delay(self, probe: np.ndarray) -> int | None:
        """In whole samples, or None if the probe cannot be found in what comes out.

        Products of neighbouring samples are compared, which a shift in frequency leaves alike.
        """
        heard_count = len(probe) + MAX_LATENCY_SAMPLES
        self._feed(np.pad(probe, (0, 2 * MAX_LATENCY_SAMPLES + len(probe))))
        heard = np.nan_to_num(np.frombuffer(self._take(0, heard_count), np.complex64)).astype(
            complex
        )
        sent_steps, heard_steps = (each[1:] * each[:-1].conj() for each in (probe, heard))
        size = 2 * heard_count
        spectrum = np.fft.fft(heard_steps, size) * np.fft.fft(sent_steps, size).conj()
        match = np.abs(np.fft.ifft(spectrum))
        if not match.max() > _CLEAR_PEAK * np.linalg.norm(heard_steps) * math.sqrt(len(probe)):
            return None
        return (int(match.argmax()) + len(probe)) % size - len(probe)

    def _restart(self) -> None:
        self._source, self._sink, self._fed = _Source(), _Sink(), 0
        self._graph.disconnect_all()
        self._graph.connect(self._source, *self._chained, self._sink)
        self._graph.start()

    def _feed(self, samples: np.ndarray) -> None:
        self._fed += len(samples)
        self._source.pieces.put(samples)

    def _take(self, first: int, last: int) -> bytes:
        """Output samples by their numbers. Those before `last` are then forgotten."""
        sink = self._sink
        self._wait(lambda: sink.count >= last or sink.ended)
        with _news:
            if not last <= sink.count <= self._fed + self._surplus:
                raise self._rate_error()
            end = len(sink.samples) - gr.sizeof_gr_complex * (sink.count - last)
            taken = bytes(sink.samples[end - gr.sizeof_gr_complex * (last - first) : end])
            del sink.samples[:end]
        return taken

    def _wait(self, is_over: Callable[[], bool]) -> None:
        """For as long as the chain keeps giving samples."""
        with _news:
            while not (_raised or is_over()):
                if not _news.wait(STALL_S):
                    raise RunFailed(
                        f"it stalled for {STALL_S} s, having given {self._sink.count:,} samples for"
                        f" {self._fed:,}. A chain must give one sample for each that it takes."
                    )
        if _raised:
            raise _raised[0]

    def _rate_error(self) -> RunFailed:
        return RunFailed(
            f"it gave {self._sink.count:,} samples for {self._fed:,}. A chain must keep the sample"
            " rate, and never end: give one sample for each that it takes."
        )


class Server:
    """The chains of one file."""

    def __init__(self) -> None:
        self._chains: dict[int, _Chain] = {}
        self._used: list[Any] = []
        self._scratch = tempfile.TemporaryDirectory(prefix="hcmr-")
        _watch_python_blocks()

    def version(self) -> str:
        return gr.version()

    def load(self, path: str) -> None:
        self._folders = Path(path).parent, Path(self._scratch.name)
        sys.path += map(str, self._folders)
        sys.dont_write_bytecode = True
        with self._blamed():
            is_companion = path.lower().endswith(".grc")
            self._make = _maker(_compile(path, self._scratch.name) if is_companion else path)

    def add(self, node: int, sample_rate_hz: float) -> tuple[int | None, int]:
        """Make and measure a node's chain. Gives its delay and its least latency."""
        with self._blamed():
            made = self._make(node, sample_rate_hz)
            chained = list(made) if isinstance(made, list | tuple) else [made]
            for block in chained:
                if not hasattr(block, "to_basic_block"):
                    raise RunFailed(
                        f"chain() gave {block!r:.40}, not a block. Return one with a complex input"
                        " and output; blocks.multiply_const_cc(1) changes nothing."
                    )
                if any(block is other for other in self._used):
                    raise RunFailed(
                        "it uses a block again. Make a new one in each call of chain()."
                    )
                self._used.append(block)
            chain = self._chains[node] = _Chain(*chained)  # kept, as dropping a stuck graph blocks
            chain.start()
        return chain.delay, chain.least_latency

    def push(self, node: int, samples: bytes, latency: int) -> bytes:
        with self._blamed():
            return self._chains[node].push(np.frombuffer(samples, np.complex64), latency)

    def close(self) -> None:
        """Let probes see the last samples and close their files, unless a block is stuck."""
        self._scratch.cleanup()
        stopping = threading.Thread(target=self._stop_chains)
        stopping.start()
        stopping.join(_STOP_S)

    def _stop_chains(self) -> None:
        for chain in self._chains.values():
            chain.stop()

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        """Tell a user's exception in one line, with the place in their files."""
        try:
            yield
        except RunFailed:
            raise
        except BaseException as error:
            place = ""
            for frame in traceback.extract_tb(error.__traceback__):
                if (file := Path(frame.filename)).parent in self._folders:
                    place = f" at {file.name}, line {frame.lineno}: {frame.line}"
            text = " ".join(str(error).split())[:300]
            raise RunFailed(f"it raised {type(error).__name__} ({text}){place}") from None


def _watch_python_blocks() -> None:
    """Note what they raise, which GNU Radio only logs, and keep them alive, which it does not."""
    base, alive = gr.gateway.gateway_block, []
    work, make = base.handle_general_work, base.__init__

    def watched(*arguments: Any) -> int:
        try:
            return work(*arguments)
        except BaseException as error:
            with _news:
                _raised.append(error)
                _news.notify()
            return _DONE

    def kept(block: Any, *arguments: Any, **options: Any) -> None:
        alive.append(block)
        make(block, *arguments, **options)

    base.handle_general_work, base.__init__ = watched, kept


def _compile(path: str, folder: str) -> str:
    """Do as grcc does, in this interpreter and with its complaints as text. Gives the program."""
    from gnuradio.grc.core.platform import Platform

    parts = gr.major_version(), gr.api_version(), gr.minor_version()
    platform = Platform(name="hcmr", prefs=gr.prefs(), version=gr.version(), version_parts=parts)
    platform.build_library()
    platform.config.hier_block_lib_dir = folder
    graph = platform.make_flow_graph(path)
    graph.rewrite()
    graph.validate()
    for element, message in graph.iter_error_messages():
        complaint = " ".join(f"{element}: {message}".split())
        raise RunFailed(f"it does not compile ({complaint}). Open it in Companion.")
    if graph.get_option("generate_options") != "hb":
        raise RunFailed("it is not a hierarchical block. Set Generate Options to Hier Block.")
    generator = platform.Generator(graph, folder)
    generator.write()
    return generator.file_path


def _maker(path: str) -> Callable[[int, float], Any]:
    """The file's `chain`, or else one that makes the hierarchical block that Companion wrote."""
    module = sys.modules["hcmr_chain"] = ModuleType("hcmr_chain")
    module.__file__ = path
    exec(compile(Path(path).read_bytes(), path, "exec"), vars(module))
    made = getattr(module, Path(path).stem, None)
    if not (isinstance(made, type) and issubclass(made, gr.hier_block2)):
        made = None
    if getattr(module, "chain", made) is not made:
        return module.chain
    if made is None:
        raise RunFailed("it must define chain(node, sample_rate_hz), which returns a block.")

    def chain(node: int, sample_rate_hz: float) -> Any:
        known = {"node": node, "sample_rate_hz": sample_rate_hz, "samp_rate": sample_rate_hz}
        return made(
            **{key: known[key] for key in known.keys() & inspect.signature(made).parameters}
        )

    return chain
