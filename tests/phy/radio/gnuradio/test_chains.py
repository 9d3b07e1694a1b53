"""Users' files as chains in GNU Radio: what they do to samples, and how they fail."""

import textwrap
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from phy.errors import BadInput, RunFailed
from phy.radio.gnuradio import FLOWGRAPHS
from phy.radio.gnuradio.chains import GnuRadioChains
from tests.phy.radio.gnuradio.installed import needs_gnuradio

pytestmark = needs_gnuradio

SIGNAL = np.random.default_rng(0).standard_normal(24_000, np.float32).view(np.complex64)
FILE = """\
import sys, time
import numpy as np
from gnuradio import blocks, channels, filter, gr
sys.modules["hcmr_program"].STALL_S = {stall_s}

class Block(gr.sync_block):
    def __init__(self):
        super().__init__("mine", [np.complex64], [np.complex64])
        self.seen = 0

    def work(self, inputs, outputs):
        x, y = inputs[0], outputs[0]
        y[:] = x
        {work}
        self.seen += len(x)
        return len(x)

def chain(node, sample_rate_hz):
    return {block}
"""


@pytest.fixture
def chain_file(tmp_path):
    def write(block="Block()", work="pass", stall_s=10):
        path = tmp_path / "my chain.py"
        path.write_text(FILE.format(block=block, work=work, stall_s=stall_s))
        return str(path)

    return write


def ports(*nodes):
    return {node: [node] for node in nodes}


def through(chains, node, signal=SIGNAL):
    """The output that belongs to `signal`, which goes in as uneven pieces."""
    padded = np.pad(signal, (0, chains.latency_samples))
    pieces = np.split(padded, [1, 2, 700, 5001])
    return np.concatenate([chains.push(node, piece) for piece in pieces])[chains.latency_samples :]


def test_each_antenna_has_a_chain_that_may_ask_which_it_is(chain_file):
    path = Path(chain_file("[blocks.delay(8, 9 * antenna), blocks.multiply_const_cc(antenna)]"))
    path.write_text(path.read_text().replace("sample_rate_hz):", "sample_rate_hz, antenna):"))
    with closing(GnuRadioChains(str(path), {1: [1, 2]}, 1e6)) as chains:
        shaped = chains.push(1, np.stack([SIGNAL, SIGNAL[::-1]]))
    late = chains.latency_samples
    assert np.array_equal(shaped[:, late:], [SIGNAL[:-late], 2 * SIGNAL[::-1][:-late]])


def test_delays_and_batches_are_taken_out(chain_file):
    taps = np.r_[np.zeros(299), 0.2, 1, 0.3]
    kinds = textwrap.dedent(f"""[
        blocks.multiply_const_cc(sample_rate_hz / 4e6),
        blocks.delay(8, 30_000),
        filter.fft_filter_ccf(1, {taps.tolist()}),
        [blocks.stream_to_vector(8, 8192), blocks.vector_to_stream(8, 8192)],
        [blocks.delay(8, 40), blocks.rotator_cc(0.05)],
        channels.channel_model(),
        blocks.skiphead(8, 5),
        blocks.multiply_const_cc(0),
    ][node - 1]""")
    with closing(GnuRadioChains(chain_file(kinds), ports(*range(1, 9)), 1e6)) as chains:
        assert (
            chains.delay_samples[:5] == [0, 30_000, 300, 0, 40] and chains.delay_samples[7] is None
        )
        filtered = np.convolve(SIGNAL, [0.2, 1, 0.3], "same")
        expected = {1: SIGNAL / 4, 2: SIGNAL, 3: filtered, 4: SIGNAL, 6: SIGNAL, 7: SIGNAL}
        for node, samples in expected.items():
            skipped = 5 * (node > 5)
            output = through(chains, node)
            np.testing.assert_allclose(output[skipped:], samples[skipped:], atol=1e-4)
        turned = through(chains, 5) / SIGNAL
        np.testing.assert_allclose(np.angle(turned[1:] / turned[:-1]), 0.05, atol=1e-3)


def test_each_node_keeps_its_own_state(chain_file):
    counter = chain_file(work="y.real = self.seen + np.arange(len(x))")
    with closing(GnuRadioChains(counter, ports(1, 2), 1e6)) as chains:
        first, other, second = (through(chains, node).real for node in (1, 2, 1))
    assert np.array_equal(first, other)
    assert np.array_equal(np.r_[first, second], np.arange(2 * len(SIGNAL)))


def test_probes_see_the_nodes_samples_and_no_test_signal(chain_file, tmp_path):
    probed = """(lambda h, s: [h.connect(h, blocks.copy(8), h), h.connect(h, s), h][-1])(
        gr.hier_block2("probe", gr.io_signature(1, 1, 8), gr.io_signature(1, 1, 8)),
        blocks.file_sink(8, __file__ + ".sink")), Block()"""
    logging = "with open(__file__ + '.log', 'ab') as log: log.write(x.tobytes())"
    with closing(GnuRadioChains(chain_file(probed, logging), ports(1), 1e6)) as chains:
        through(chains, 1)
    for probe in ("sink", "log"):
        assert (tmp_path / f"my chain.py.{probe}").read_bytes() == SIGNAL.tobytes()


def test_the_manuals_chain_clips_and_records(tmp_path, monkeypatch):
    manual = (FLOWGRAPHS.parent / "docs/gnuradio.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "amplifier.py").write_text(manual.split("```python\n")[1].split("```")[0])
    with closing(GnuRadioChains("amplifier.py", ports(3), 1e6)) as chains:
        clipped = through(chains, 3)
    np.testing.assert_allclose(np.abs(clipped), np.minimum(np.abs(SIGNAL), 2), atol=1e-5)
    assert (tmp_path / "node-3.cf32").read_bytes() == clipped.tobytes()


def test_the_example_amplifier_follows_rapps_formula():
    with closing(GnuRadioChains(str(FLOWGRAPHS / "amplifier.grc"), ports(1), 1e6)) as chains:
        expected = SIGNAL / (1 + (np.abs(SIGNAL) / 10 ** (10 / 20)) ** 4) ** (1 / 4)
        np.testing.assert_allclose(through(chains, 1), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"block": "blocks.keep_one_in_n(8, 2)"}, "gave 8,192 samples for 16,384.*sample rate"),
        ({"block": "filter.mmse_resampler_cc(0, 0.999)"}, "keep the sample rate"),
        ({"block": "blocks.complex_to_mag()"}, "itemsize mismatch"),
        ({"block": "blocks.delay(8, 150_000)"}, "delays or holds back 150,000"),
        ({"work": "__import__('os').abort()"}, "crashed"),
        ({"block": "None"}, "gave None, not a block"),
        ({"block": "1 / 0"}, "ZeroDivisionError.* at my chain.py, line 19: return 1 / 0"),
        ({"block": "("}, "SyntaxError.*line 19"),
        ({"work": "time.sleep(999)", "stall_s": 0.2}, "stalled"),
    ],
)
def test_a_chain_that_cannot_work_is_refused(chain_file, options, message):
    with pytest.raises(BadInput, match=f"my chain.py.*{message}"):
        GnuRadioChains(chain_file(**options), ports(1), 1e6)


@pytest.mark.parametrize(
    ("work", "message"),
    [
        ("assert abs(x).max() < 3, 'too loud'", r"AssertionError \(too loud\) at my .*line 14"),
        ("y[abs(x) > 3] = np.nan", "not finite"),
        ("abs(x).max() < 3 or __import__('os').abort()", "signal 6"),
        ("if abs(x).max() > 3: return -1", "never end"),
    ],
)
def test_a_chain_that_fails_later_ends_the_run(chain_file, work, message):
    with closing(GnuRadioChains(chain_file(work=work), ports(4, 5), 1e6)) as chains:
        for node in (4, 5):  # the first failure stands, so nobody waits for it again
            with pytest.raises(RunFailed, match=f"my chain.py of node 4 .*{message}"):
                through(chains, node)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("options: hb", "options: no_gui", "Hier Block"),
        ("blocks_divide_xx", "mine_divide", "no block mine_divide is installed"),
        ("connections:", "[", "Companion cannot read it"),
    ],
)
def test_a_companion_file_that_is_no_chain_is_refused(tmp_path, old, new, message):
    (tmp_path / "bad.grc").write_text((FLOWGRAPHS / "amplifier.grc").read_text().replace(old, new))
    with pytest.raises(BadInput, match=message):
        GnuRadioChains(str(tmp_path / "bad.grc"), ports(1), 1e6)


def test_an_int_parameter_is_given_a_whole_number():
    """The graph delays by `samp_rate // 1000000` samples."""
    with closing(
        GnuRadioChains(str(Path(__file__).with_name("int_rate.grc")), ports(1), 20e6)
    ) as one:
        assert list(one.delay_samples) == [20]
