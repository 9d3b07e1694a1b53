from contextlib import closing

import numpy as np
import pytest
import sigmf

from phy.errors import BadInput
from phy.radio.interface import RadioGone, SamplesLost
from phy.radio.recording.reader import open_recordings
from phy.radio.recording.recorder import RecordingRadio
from phy.radio.recording.replay import ReplayRadio
from phy.radio.scenario import draw_scenario
from phy.radio.settings import channel_settings
from phy.radio.sim.medium import MediumRadio, SimMedium

TONE = np.exp(0.3j * np.arange(500)).astype(np.complex64)


class LosesSamples(MediumRadio):
    def collect(self, until):
        if until == 0:
            raise SamplesLost("overflow")
        if until == 1:
            raise RadioGone("unplugged")
        return super().collect(until)


def session(radio, tone=TONE, window=600):
    """A run with a late send, a late window, overlapping windows and lost samples."""
    with closing(radio):
        now = radio.now()
        answers = [radio.info, now, radio.send(now, tone), radio.send(now + 3000, tone)]
        spans = [(now - 1, 10), (now + 2950, window), (now + 3100, 50), (now + 9000, 70)]
        answers += [radio.capture(*span) for span in spans]
        captures = radio.collect(now + 4000)
        with pytest.raises(SamplesLost, match="overflow"):
            radio.collect(0)
        with pytest.raises(RadioGone, match="unplugged"):
            radio.collect(1)
        captures += radio.collect(now + 10_000)
        return [*answers, radio.now()], [(start, samples.tolist()) for start, samples in captures]


def radio(antennas=1):
    room = draw_scenario(channel_settings("indoor", {"antennas": antennas}), 1, 0)
    return LosesSamples(SimMedium(room, hear_self=True), 1)


@pytest.fixture
def recorded(tmp_path):
    return session(RecordingRadio(radio(), tmp_path, 1))


def test_recording_and_replay_change_nothing(recorded, tmp_path):
    assert recorded[0][2:8] == [False, True, False, True, True, True]
    assert recorded == session(radio()) == session(ReplayRadio(tmp_path, 1))


def test_the_sigmf_library_reads_what_was_captured_and_sent(recorded, tmp_path):
    answers, captures = recorded
    for direction, expected in (("rx", captures), ("tx", [(answers[1] + 3000, list(TONE))])):
        recording = sigmf.fromfile(str(tmp_path / f"node-1-{direction}.sigmf-meta"))
        recording.validate()
        assert recording.get_global_field("core:sample_rate") == 20e6
        assert expected == [
            (segment["core:global_index"], list(recording.read_samples_in_capture(index)))
            for index, segment in enumerate(recording.get_captures())
        ]


def test_antennas_are_sigmfs_channels_and_replay_alike(tmp_path):
    tones = np.stack([TONE, 0.5 * TONE.conj()])
    answers, captures = session(RecordingRadio(radio(antennas=2), tmp_path, 1), tones)
    assert (answers, captures) == session(ReplayRadio(tmp_path, 1), tones)
    sent, heard = (
        sigmf.fromfile(str(tmp_path / f"node-1-{way}.sigmf-meta")) for way in ("tx", "rx")
    )
    heard.validate()
    assert np.array_equal(sent.read_samples().reshape(-1, 2).T, tones)
    assert heard.read_samples_in_capture(1).reshape(-1, 2).T.tolist() == captures[1][1]
    for channel, tone in ((None, tones[0]), (2, tones[1])):
        with open_recordings(tmp_path / "node-1-tx.sigmf-meta", channel=channel) as (recording,):
            assert np.array_equal(next(recording.pieces()), tone)
    with pytest.raises(BadInput, match="sends other samples"):
        session(ReplayRadio(tmp_path, 1), tones[::-1])


def test_a_recording_is_never_overwritten(recorded, tmp_path):
    with pytest.raises(BadInput, match="File exists"):
        RecordingRadio(radio(), tmp_path, 1)
    assert session(ReplayRadio(tmp_path, 1)) == recorded


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"window": 601}, r"capture\(\d+, 601\) where the recording has capture\(\d+, 600\)"),
        ({"tone": TONE.conj()}, "sends other samples"),
    ],
)
@pytest.mark.usefixtures("recorded")
def test_a_run_that_diverges_is_told_where(tmp_path, change, message):
    with pytest.raises(BadInput, match=f"node 1 diverged from line .*{message}"):
        session(ReplayRadio(tmp_path, 1), **change)


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("rx.sigmf-data", lambda data: data[:-8], "ends early"),
        ("calls.jsonl", lambda data: data[:-9], "damaged"),
        ("calls.jsonl", lambda data: b"".join(data.splitlines(True)[:4]), "the recording's end"),
        ("calls.jsonl", lambda data: data.replace(b'"format":1', b'"format":2'), "upgrade"),
        ("calls.jsonl", lambda data: data.replace(b'"release":"', b'"release":"9'), "with hcmr 9"),
        ("calls.jsonl", lambda data: data.replace(b"lead_samples", b"x"), "lead_samples"),
    ],
)
@pytest.mark.usefixtures("recorded")
def test_a_damaged_recording_says_so(tmp_path, name, edit, message):
    path = tmp_path / f"node-1-{name}"
    path.write_bytes(edit(path.read_bytes()))
    with pytest.raises(BadInput, match=message):
        session(ReplayRadio(tmp_path, 1))


def test_a_missing_recording_names_the_cure(tmp_path):
    with pytest.raises(BadInput, match="--record"):
        ReplayRadio(tmp_path, 1)


@pytest.mark.parametrize(("commit", "release"), [("d7638b4", "0.1.0"), ("d79a6cc", "0.2.0")])
def test_another_releases_recording_names_the_release_that_replays_it(shared, commit, release):
    with pytest.raises(BadInput, match=f"Replay it with hcmr {release}"):
        ReplayRadio(shared / "released" / commit / "run", 1)
