import signal
import subprocess
import sys
import time

import pytest

from phy.errors import BadInput, RunFailed
from phy.radio.devices.probes import find_marker, make_marker
from phy.radio.interface import SamplesLost
from phy.radio.pluto.emulator.description import PHY, RX

STREAM_FOR_EVER = """
import sys
from phy.radio.devices.hosted import HostedRadio
from phy.radio.pluto.radio import PlutoRadio
from phy.radio.pluto.settings import PlutoSettings
radio = HostedRadio(PlutoRadio, PlutoSettings(uris=(sys.argv[1],), frequency_hz=915e6), 1)
radio.prepare("start")
print(flush=True)
while True:
    radio.collect(radio.now() + 20_000)
"""


def test_samples_and_errors_cross_from_the_units_process(bench):
    one = bench(1)
    (radio,) = one.start(hosted=True)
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
        one.open(1, hosted=True, frequency_hz=5.8e9)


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


def test_the_node_mutes_and_restores_the_unit_if_the_units_own_process_is_killed(bench):
    two = bench(2, preset="pluto-free")
    chip = two.lab.devices[0].chip
    found = chip.read(PHY, "xo_correction")
    radio, _ = two.start(hosted=True, rx_gain_db=30)
    radio.helper.process.kill()
    with pytest.raises(RunFailed, match="has ended"):
        radio.collect(radio.now() + 1000)
    assert not two.lab.muted()[0] and chip.read(PHY, "xo_correction") != found
    radio.close()
    assert two.lab.muted()[0] and chip.read(PHY, "xo_correction") == found
    assert chip.read(RX, "gain_control_mode") == "slow_attack"
