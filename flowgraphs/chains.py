"""Users' chains, one for each antenna, which `--radio gnuradio` runs in a helper process.

It needs only GNU Radio. A flowgraph never says that it has given all that it will, so each chain
is measured before the run: how many samples it may hold back, and by how many it delays them.
After that it is known how much to wait for, and a chain that falls short has stalled. Copies are
measured, so the blocks that a node keeps see its own samples and no others.
"""

import builtins
import fcntl
import inspect
import io
import math
import os
import pickle
import runpy
import signal
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from gnuradio import gr

runpy.run_path(str(Path(__file__).with_name("quick_fftw.py")))

MAX_LATENCY_SAMPLES = 100_000
STALL_S = 10
_STOP_S = 3
_REHEARSAL_S = 30
_TRIAL_SAMPLES = (16384, 16385, 23000, 37001, 62777)
_CLEAR_PEAK = 0.15  # of a correlation that is 1 for a pure delay, and under 0.04 for none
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


class _Timing(NamedTuple):
    """In samples."""

    delay: int | None = 0  # None if a test signal cannot be found in what comes out
    hold: int = 0  # the most by which output lags input
    surplus: int = 0  # the most by which it leads


class _Chain:
    """A user's blocks, between a source and a sink of ours."""

    def __init__(self, chained: list[Any], timing: _Timing) -> None:
        self._timing = timing
        self._source, self._sink, self._fed = _Source(), _Sink(), 0
        self._graph = gr.top_block(catch_exceptions=False)  # a silent dead thread would be worse
        self._graph.connect(self._source, *chained, self._sink)
        self.start = self._graph.start

    def run_out(self, samples: np.ndarray) -> np.ndarray:
        """All that the chain gives for a stream that ends."""
        self.start()
        self._feed(samples)
        self._source.pieces.put(None)
        self._wait(lambda: False)
        return np.frombuffer(self._sink.samples, np.complex64)

    def push(self, samples: np.ndarray, latency: int) -> bytes:
        """Give as many samples as were pushed: those for the input of `latency` earlier."""
        self._feed(samples)
        sink, last = self._sink, self._fed - latency + (self._timing.delay or 0)
        self._wait(lambda: sink.count >= last)
        with _news:
            if not last <= sink.count <= self._fed + self._timing.surplus:
                raise _rate_error(sink.count, self._fed)
            end = max(len(sink.samples) - gr.sizeof_gr_complex * (sink.count - last), 0)
            taken = sink.samples[max(end - samples.nbytes, 0) : end]
            del sink.samples[:end]
        return bytes(taken).rjust(samples.nbytes, b"\0")  # zeros stand for the time before the run

    def stop(self) -> None:
        self._source.pieces.put(None)
        self._graph.stop()
        self._graph.wait()

    def _feed(self, samples: np.ndarray) -> None:
        self._fed += len(samples)
        self._source.pieces.put(samples)

    def _wait(self, is_enough: Callable[[], bool]) -> None:
        """For as long as the chain keeps giving samples."""
        with _news:
            while not (_raised or self._sink.ended or is_enough()):
                if not _news.wait(STALL_S):
                    stalled = f", and then stalled for {STALL_S} s"
                    raise _rate_error(self._sink.count, self._fed, stalled)
        if _raised:
            raise _raised[0]


def _rate_error(given: int, fed: int, more: str = "") -> RunFailed:
    return RunFailed(
        f"it gave {given:,} samples for {fed:,}{more}. A chain must keep the sample rate exactly,"
        " and never end: give one sample for each that it takes."
    )


def _measure(trial: Callable[[np.ndarray], np.ndarray]) -> _Timing:
    """`trial` gives what a new copy of the chain makes of a stream."""
    rng = np.random.default_rng(0)
    noise = np.array([1, 1j, -1, -1j], np.complex64)[rng.integers(4, size=max(_TRIAL_SAMPLES))]
    outputs, hold, surplus = [], 0, 0
    for length in _TRIAL_SAMPLES:
        outputs.append(trial(noise[:length]))
        counts = [len(output) for output in outputs]
        if not length / 2 < counts[-1] < length + 2 * MAX_LATENCY_SAMPLES:
            raise _rate_error(counts[-1], length)
        if counts == [*_TRIAL_SAMPLES[:2]]:
            break
    else:
        lags = np.subtract(_TRIAL_SAMPLES, counts)
        batch = math.gcd(*np.diff(counts).tolist())  # an FFT filter, for one, works in batches
        if np.ptp(lags) > batch:
            raise _rate_error(counts[-1], length)
        hold, surplus = int(lags.min()) + batch, max(batch - int(lags.max()), 0)
    probe = noise[: _TRIAL_SAMPLES[0]]
    if (delay := _find_delay(probe, outputs[0])) is None:
        delay = _find_delay(probe, trial(np.pad(probe, (0, 2 * MAX_LATENCY_SAMPLES))))
    return _Timing(delay, hold, surplus)


def _find_delay(sent: np.ndarray, heard: np.ndarray) -> int | None:
    """Products of neighbouring samples are compared, which a shift in frequency leaves alike."""
    sent_steps, heard_steps = (
        each[1:] * each[:-1].conj() for each in (sent, np.nan_to_num(heard).astype(complex))
    )
    size = 2 ** (len(sent) + len(heard)).bit_length()
    match = np.abs(np.fft.ifft(np.fft.fft(heard_steps, size) * np.fft.fft(sent_steps, size).conj()))
    if not match.max() > _CLEAR_PEAK * np.linalg.norm(heard_steps) * math.sqrt(len(sent)):
        return None
    return (int(match.argmax()) + len(sent)) % size - len(sent)


def _rehearse(action: Callable[[], Any]) -> Any:
    """Do it in a fork of this process, which leaves no trace in users' variables and logs."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            signal.alarm(_REHEARSAL_S)  # whatever becomes of the parent
            _mute(kept=(writer, sys.stderr.fileno()))
            try:
                result = action()
            except RunFailed as error:
                result = error
            with os.fdopen(writer, "wb") as pipe:
                pickle.dump(result, pipe)
            os._exit(0)
        finally:
            os._exit(1)
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        reply = pipe.read()
    if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        how = "stalled" if status == -signal.SIGALRM else f"crashed with status {status}"
        raise RunFailed(f"it {how} on a test signal. Try its blocks in a flowgraph of your own.")
    if isinstance(result := pickle.loads(reply), RunFailed):
        raise result
    return result


def _mute(kept: tuple[int, ...]) -> None:
    """Send nowhere what is written to files that are open, or that Python opens to append to."""
    nowhere, real_open = os.open(os.devnull, os.O_RDWR), io.open
    for descriptor in set(map(int, os.listdir("/dev/fd"))).difference(kept):
        with suppress(OSError):  # the listing's own
            if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY:
                os.dup2(nowhere, descriptor)

    def muted_open(file: Any, mode: str = "r", *more: Any, **options: Any) -> Any:
        appends = "a" in mode and not isinstance(file, int)  # other modes are written over later
        return real_open(os.devnull if appends else file, mode, *more, **options)

    builtins.open = io.open = muted_open


class Server:
    """The chains of one file."""

    def __init__(self) -> None:
        self._chains: dict[tuple[int, int], _Chain] = {}  # by node and antenna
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

    def add(self, node: int, antenna: int, sample_rate_hz: float) -> tuple[int | None, int]:
        """Measure and make an antenna's chain. Gives its delay and its least latency."""
        key = node, antenna

        def run_out(samples: np.ndarray) -> np.ndarray:
            with self._blamed():
                self._chains[key] = _Chain(self._blocks(*key, sample_rate_hz), _Timing())
                return self._chains[key].run_out(samples)

        timing = _measure(lambda samples: _rehearse(lambda: run_out(samples)))
        latency = max((timing.delay or 0) + timing.hold, 0)
        if (longest := max(latency, timing.delay or 0)) > MAX_LATENCY_SAMPLES:
            raise RunFailed(
                f"it delays or holds back {longest:,} samples. Keep that within"
                f" {MAX_LATENCY_SAMPLES:,}."
            )
        with self._blamed():
            self._chains[key] = _Chain(self._blocks(*key, sample_rate_hz), timing)
        return timing.delay, latency

    def start(self) -> None:
        """After the last `add`, since a process with running graphs cannot be forked."""
        with self._blamed():
            for chain in self._chains.values():
                chain.start()

    def push(self, node: int, rows: list[bytes], latency: int) -> bytes:
        with self._blamed():
            return b"".join(
                self._chains[node, antenna].push(np.frombuffer(row, np.complex64), latency)
                for antenna, row in enumerate(rows, 1)
            )

    def close(self) -> None:
        """Let probes see the last samples and close their files, unless a block is stuck."""
        self._scratch.cleanup()
        stopping = threading.Thread(target=self._stop_chains)
        stopping.start()
        stopping.join(_STOP_S)

    def _blocks(self, node: int, antenna: int, sample_rate_hz: float) -> list[Any]:
        asks = "antenna" in inspect.signature(self._make).parameters
        made = self._make(node, sample_rate_hz, **({"antenna": antenna} if asks else {}))
        chained = list(made) if isinstance(made, list | tuple) else [made]
        for block in chained:
            if not hasattr(block, "to_basic_block"):
                raise RunFailed(
                    f"chain() gave {block!r:.40}, not a block. Return one with a complex input"
                    " and output; blocks.multiply_const_cc(1) changes nothing."
                )
            if any(block is other for other in self._used):
                raise RunFailed("it uses a block again. Make a new one in each call of chain().")
            self._used.append(block)
        return chained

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
    try:
        graph = platform.make_flow_graph(path)
    except Exception as error:
        raise RunFailed(f"Companion cannot read it ({error!r:.80}). Save it there again.") from None
    graph.rewrite()
    graph.validate()
    unknown = [b.key for b in graph.blocks if b.is_dummy_block and b.state == "enabled"]
    complaints = [f"no block {key} is installed" for key in unknown]
    complaints += [f"{element}: {message}" for element, message in graph.iter_error_messages()]
    if complaints:
        complaint = " ".join(complaints[0].split())
        raise RunFailed(f"it does not compile ({complaint}). Open it in Companion.")
    if graph.get_option("generate_options") != "hb":
        raise RunFailed("it is not a hierarchical block. Set Generate Options to Hier Block.")
    generator = platform.Generator(graph, folder)
    generator.write()
    return generator.file_path


def _maker(path: str) -> Callable[..., Any]:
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

    def chain(node: int, sample_rate_hz: float, antenna: int) -> Any:
        known = {"node": node, "sample_rate_hz": sample_rate_hz, "samp_rate": sample_rate_hz}
        known["antenna"], given = antenna, {}
        for name, parameter in inspect.signature(made).parameters.items():
            if name in known:  # Companion's Int parameter has a whole number for its default
                is_int = isinstance(parameter.default, int) and known[name] % 1 == 0
                given[name] = int(known[name]) if is_int else known[name]
        return made(**given)

    return chain
