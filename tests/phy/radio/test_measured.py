import json

import numpy as np
import pytest

from phy.errors import BadInput
from phy.radio.scenario import draw_scenario
from phy.radio.settings import changes_from_preset, channel_settings

CARRIERS = np.array([k for k in range(-28, 29) if k])


def report(responses, **changes):
    """Written out by hand, so that the stored format cannot change unnoticed."""
    links = [
        {"sender": sender, "listener": listener, "real": list(h.real), "imag": list(h.imag)}
        for (sender, listener), h in responses.items()
    ]
    channel = {"format": 1, "sample_rate_hz": 10e6, "carrier_hz": 915e6, "fft_size": 64}
    channel |= {"carriers": CARRIERS.tolist(), "links": links, "clock_ppm": [0, 7.5, -31]}
    return json.dumps({"format": 1, "measurements": {"channel": channel | changes}})


def load(folder, text, nodes=3, **overrides):
    (folder / "report.json").write_text(text, "utf-8")
    settings = channel_settings("indoor", {"measured_channel": str(folder)} | overrides)
    return draw_scenario(settings, nodes, seed=0)


@pytest.mark.parametrize("delay", [-4, 0, 0.5, 5.3])
@pytest.mark.parametrize("snr_db", [10, 35])
def test_taps_reproduce_the_response_at_and_between_carriers(tmp_path, delay, snr_db):
    room = draw_scenario(channel_settings("indoor", {"snr_db": snr_db}), 3, seed=5)
    pairs = [(1, 2), (2, 1), (1, 3), (2, 3)]

    def true_response(pair, carriers):
        shift = np.exp(-2j * np.pi * carriers / 64 * delay)
        return room.frequency_response(*pair, carriers / 64) * shift / room.noise_amplitude

    loaded = load(tmp_path, report({pair: true_response(pair, CARRIERS) for pair in pairs}))
    dense = np.arange(-28, 28.1, 0.25)
    for pair in pairs:
        fitted = loaded.frequency_response(*pair, dense / 64) / loaded.noise_amplitude
        assert np.mean(np.abs(fitted - true_response(pair, dense)) ** 2) < 0.02  # noise is 1


def test_rate_carrier_snr_and_clocks_come_from_the_file(tmp_path):
    text = "\ufeff" + report({(1, 2): np.full(56, 10 + 0j)})
    loaded = load(tmp_path, text)
    assert loaded.info[:2] == (10e6, 915e6) and loaded.settings.snr_db == pytest.approx(20)
    assert [loaded.clock_ppm(node) for node in (1, 2, 3)] == pytest.approx([0, 7.5, -31])
    assert loaded.links[2, 1].power == pytest.approx(1, abs=0.01)
    assert loaded.links[1, 3].power == 0
    assert load(tmp_path, text, snr_db=5).noise_amplitude == pytest.approx(10**-0.25)


def test_the_channel_may_be_a_table_among_the_settings():
    table = json.loads(report({(1, 2): np.full(56, 10 + 0j)}))["measurements"]["channel"]
    settings = channel_settings("office", {"measured_channel": table})
    loaded = draw_scenario(settings, 3, seed=0)
    assert (settings.snr_db, loaded.clock_ppm(3)) == pytest.approx((20, -31))
    assert loaded.links[2, 1].power == pytest.approx(1, abs=0.01)
    assert changes_from_preset("office", settings)["measured_channel"] == "a table of 3 nodes"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "cannot use"),
        ('{"measurements": {}}', "no measured channel"),
        (report({}), "no link"),
        (report({(1, 2): np.ones(55, complex)}), "each of 56 carriers"),
        (report({(1, 4): np.ones(56, complex)}), "clock_ppm"),
        (report({}, format=2), "upgrade"),
        (report({(1, 2): np.ones(56, complex)}, clock_ppm=[0, 1]), "describes 2 nodes"),
    ],
    ids=range(7),
)
def test_unusable_files_say_why(tmp_path, text, message):
    with pytest.raises(BadInput, match=message):
        load(tmp_path, text)
