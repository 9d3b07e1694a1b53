"""Jobs through Debian's real iiod, which stands between libiio and the emulated units.

iiod runs only with -i, on one accepted connection, so it neither listens nor advertises. Its
parser, buffer thread and errors are real; the kernel, the chip and USB stay emulated.
"""

import errno
import socket
import socketserver
import subprocess
import threading
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest

import hcmr_app
from hcmr_app.generate import write_sort_records
from phy.errors import BadInput
from phy.radio.pluto import bring_up
from phy.radio.pluto.emulator.description import ADC, RX_LO
from phy.radio.pluto.emulator.hardware import Hardware
from phy.radio.pluto.emulator.lab import Lab

ROOT = Path(__file__).resolve().parents[3]
FOLDER = ROOT / ".venv" / "iiod"
TWO = {"scheme": "mr", "speeds": "1,1", "redundancy": 1}


class Iiod(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        iiod = subprocess.Popen(
            [FOLDER / "iiod", "-i", "-D", "-u", self.server.unit_uri],
            stdin=self.request,
            stdout=self.request,
            stderr=subprocess.DEVNULL,
            env={"LD_LIBRARY_PATH": str(FOLDER)},
        )
        while iiod.poll() is None and not self.server.is_over.wait(0.02):
            pass
        iiod.kill()  # it never ends by itself if a client has opened one device twice
        iiod.wait()


@pytest.fixture
def behind_iiod():
    """Give a lab, and the URIs of an iiod in front of each of its units."""
    subprocess.run([ROOT / "scripts" / "unpack-iiod"], check=True)
    with ExitStack() as labs, ExitStack() as servers:

        def start(units, antennas=1):
            lab = Lab(units, "pluto-free", seed=1, hardware=Hardware(antennas=antennas))
            lab, uris = labs.enter_context(lab), []
            for unit_uri in lab.uris:
                assert unit_uri.startswith("ip:127.0.0.1:")
                server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Iiod)
                server.unit_uri, server.is_over = unit_uri, threading.Event()
                servers.enter_context(server)
                servers.callback(server.is_over.set)
                servers.callback(server.shutdown)
                threading.Thread(target=server.serve_forever, args=[0.02]).start()
                uris.append(f"ip:127.0.0.1:{server.server_address[1]}")
            return lab, uris

        yield start


def run(job, file, uris, **settings):
    # iiod does not pass on the emulator's signs of life, and virtual time may stand still for long.
    pluto = {"uris": uris, "frequency_hz": 915e6, "timeout_s": 300}
    return hcmr_app.run(job, [file], radio="pluto", pluto=pluto, processes=1, **settings)


def count_words(text, uris):
    result = run("wordcount", text, uris, **TWO)
    assert dict(result.pairs()) == Counter(text.read_text("utf-8").split())
    return result.report


def test_three_two_channel_units_sort_exactly_though_one_was_left_deaf(behind_iiod, tmp_path):
    lab, uris = behind_iiod(3, antennas=2)
    lab.devices[1].chip.write(RX_LO, "powerdown", "1")
    write_sort_records(records := tmp_path / "records", 200_000)
    three = {"scheme": "nullfree", "speeds": "1,1,1", "redundancy": 2, "antennas": 2}
    result = run("sort", records, uris, out=tmp_path / "out", **three)
    lines = sorted(records.read_bytes().splitlines(keepends=True))
    assert b"".join(part.read_bytes() for part in result.parts) == b"".join(lines)
    assert result.report["plutos"]["2"]["antennas"] == 2
    assert result.report["plutos"]["2"]["corrected"] == ["RX_LO powerdown was 1"]
    assert all(device.chip.is_muted for device in lab.devices)


def test_a_second_run_is_refused_and_the_first_finishes_exactly(behind_iiod, prose, monkeypatch):
    lab, uris = behind_iiod(2)
    real, refusals = bring_up.bring_up, []

    def intrude():
        monkeypatch.setattr(bring_up, "bring_up", real)
        before = [repr(device.chip.attributes) for device in lab.devices]
        with pytest.raises(BadInput, match="is in use"):
            count_words(prose, uris)
        assert [repr(device.chip.attributes) for device in lab.devices] == before
        refusals.append([device.block_counts[ADC] for device in lab.devices])

    # The first intruder comes before the streams are open, and the second after.
    monkeypatch.setattr(bring_up, "bring_up", lambda ask: (intrude(), real(ask), intrude()))
    report = count_words(prose, uris)
    assert refusals == [[4, 4], [32, 32]]  # the count waited for the claim's buffer to close
    assert [status["restarts"] for status in report["plutos"].values()] == [0, 0]


def test_iiod_hides_a_busy_unit_from_the_block_count_but_not_from_a_cyclic_buffer(behind_iiod):
    """Both requests go down one connection, so that the answers are iiod's own."""
    _, (uri,) = behind_iiod(1)
    with socket.create_connection(("127.0.0.1", int(uri.split(":")[2]))) as client:
        replies = client.makefile("rb")
        for command, reply in (
            (b"OPEN iio:device3 1024 00000003", 0),
            (b"SET iio:device3 BUFFERS_COUNT 8", 0),
            (b"OPEN iio:device3 1024 00000003 CYCLIC", -errno.EBUSY),
            (b"OPEN iio:device3 1024 00000003", 0),
        ):
            client.sendall(command + b"\r\n")
            assert int(replies.readline()) == reply
        replies.close()
