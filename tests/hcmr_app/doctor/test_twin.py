import tomllib

import numpy as np
import pytest

import hcmr_app
from hcmr_app.doctor import flaws
from hcmr_app.doctor.radios import examine_radios
from hcmr_app.doctor.twin import check_destination
from hcmr_app.generate import write_sort_records
from hcmr_app.settings import settings_from
from phy.errors import BadInput
from phy.radio.pluto.emulator.lab import Lab

THREE = {"scheme": "nullfree", "speeds": "1,1,1", "redundancy": 2, "processes": 1}


def test_the_twin_has_the_benchs_flaws_and_predicts_its_goodput(tmp_path):
    twin, records = tmp_path / "lab.toml", tmp_path / "records"
    write_sort_records(records, 1_000_000)
    channel = {"snr_db": 22, "transmit_evm_db": -28, "frequency_walk_hz": 8}  # none is the preset's
    with Lab(3, "pluto-free", seed=2, channel=channel) as lab:
        pluto = {"uris": lab.uris, "frequency_hz": 915e6, "lead_time_s": 0.03}
        settings = settings_from({"radio": "pluto", "pluto": pluto | {"link_limit_sps": 2e6}})
        assert {f.stage: f.verdict for f in examine_radios(settings, 3, twin)}["twin"] == "ok"
        real = hcmr_app.run("sort", [records], radio="pluto", pluto=pluto, **THREE).report
    predicted = hcmr_app.run("sort", [records], config=twin, **THREE).report
    assert predicted["radio"] == "sim"
    assert predicted["bits_per_sample"] == pytest.approx(real["bits_per_sample"], rel=0.15)
    channel = tomllib.loads(twin.read_text("utf-8"))["channel"]
    assert channel["lead_time_s"] == 0.03
    assert channel["transmit_evm_db"] == pytest.approx(-28, abs=2)
    assert channel["frequency_walk_hz"] == pytest.approx(8, rel=0.35)


@pytest.mark.parametrize("term", range(3))
def test_each_kind_of_wander_is_told_from_the_others(term):
    """The phases are drawn from the definitions: white, summed once, and summed twice."""
    rate_hz, step, sizes = 1e6, 64, (2.0, 30.0, 20.0)
    step_s, generator, variances = step / rate_hz, np.random.default_rng(term), []
    for _ in range(4):
        white = 2**0.5 * sizes[term] * generator.normal(size=12_500)  # of two oscillators
        walk = np.cumsum(white) * step_s**0.5
        degrees = np.repeat((white, walk, 360 * np.cumsum(walk) * step_s)[term], step)
        tone = np.exp(1j * (np.radians(degrees) + 0.7 * np.arange(len(degrees))))
        noise, quiet = generator.normal(0, 0.4 * (term == 0), (2, 2 * len(tone))).view(complex)
        leakage = 0.5 * np.exp(1j * (0.7 - np.pi / 4) * np.arange(len(tone)))  # of another unit
        variances.append(flaws.variances_deg2(tone + noise + leakage, quiet + leakage))
    lags_s = flaws.lags(len(tone)) * step / rate_hz
    found = np.array(flaws.fit_phase_noise(variances, lags_s)) / sizes
    assert found == pytest.approx(np.eye(3)[term], abs=0.15)


@pytest.mark.parametrize("kind", ["noise", "image", "clipping"])
def test_distortion_is_told_from_echoes_an_offset_and_noise(kind):
    count, generator, powers, shares = 1 << 16, np.random.default_rng(0), [], []
    for sent in (flaws.notched_noise(count, 1), flaws.notched_noise(count, 0), np.zeros(count)):
        white, noise = generator.normal(0, 0.5**0.5, (2, 2 * count)).view(complex)
        clipped = sent / np.maximum(1, abs(sent) / 2)
        clipped /= np.vdot(sent, clipped) / count or 1  # a mere loss is no distortion
        error = {
            "noise": 0.03 * sent * white,
            "image": 0.02 * sent.conj(),
            "clipping": clipped - sent,
        }
        shares.append(np.var(error[kind]))
        heard = np.convolve(sent + error[kind], [0.5j, 1, -0.3], "same") + 0.05 * noise + 1
        powers.append(flaws.band_powers(heard * np.exp(0.05j * np.arange(count))))
    # An image lies wholly in the empty bands, so it counts twice.
    expected = np.mean(shares[:2]) * (2 if kind == "image" else 1)
    assert 10 * np.log10(flaws.distortion(np.array(powers)) / expected) == pytest.approx(0, abs=1.5)


def test_a_twin_that_cannot_be_saved_is_refused_before_anything_is_sent(tmp_path):
    (kept := tmp_path / "lab.toml").write_text("mine")
    for path, units, problem in (
        (tmp_path / "new.toml", 1, "two units or more"),
        (tmp_path / "missing" / "new.toml", 2, "a folder that exists"),
        (tmp_path, 2, "a folder that exists"),
        (kept, 2, "--overwrite"),
    ):
        with pytest.raises(BadInput, match=problem):
            check_destination(path, units, overwrite=False)
    check_destination(kept, 2, overwrite=True)
    assert kept.read_text() == "mine"
