import signal
import subprocess
import sys
import time

import pytest

from phy.errors import BadInput, RunFailed
from phy.radio.interface import SamplesLost
from phy.radio.pluto.hosted import HostedRadio
from phy.radio.pluto.probes import find_marker, make_marker

STREAM_FOR_EVER = """
import sys
from phy.radio.pluto.hosted import HostedRadio
from phy.radio.pluto.settings import PlutoSettings
radio = HostedRadio(PlutoSettings(uris=(sys.argv[1],), frequency_hz=915e6), 1)
radio.prepare("start")
print(flush=True)
while True:
    radio.collect(radio.now() + 20_000)
"""


def test_samples_and_errors_cross_from_the_units_process(bench):
    one = bench(1)
    (radio,) = one.start(HostedRadio)
    burst = make_marker("burst")
    start, capture = one.exchange(radio, radio, burst)
    assert capture.start + find_marker(burst, capture.samples)[0] == start
    one.lab.inject(1, "overflow")
    with pytest.raises(SamplesLost, match="overflow"):
        radio.collect(radio.now() + 30_000)
    radio.close()
    assert radio.helper.process.returncode == 0
    assert one.lab.muted() == [True]
    with pytest.raises(RunFailed, match="has ended"):
        radio.now()
    with pytest.raises(BadInput, match="refused rx_lo"):
        one.open(1, HostedRadio, frequency_hz=5.8e9)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_unit_is_muted_however_its_node_ends(bench, number):
    lab = bench(1).lab
    command = [sys.executable, "-c", STREAM_FOR_EVER, lab.uris[0]]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as node:
        try:
            node.stdout.readline()
            assert lab.muted() == [False]
        finally:
            node.send_signal(number)
    deadline_s = time.monotonic() + 30
    while lab.muted() != [True]:
        assert time.monotonic() < deadline_s


def test_the_node_mutes_the_unit_if_the_units_own_process_is_killed(bench):
    one = bench(1)
    (radio,) = one.start(HostedRadio, rx_gain_db=30)
    radio.helper.process.kill()
    with pytest.raises(RunFailed, match="has ended"):
        radio.collect(radio.now() + 1000)
    assert one.lab.muted() == [False]
    radio.close()
    assert one.lab.muted() == [True]
