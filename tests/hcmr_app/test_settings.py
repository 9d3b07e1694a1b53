from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from hcmr_app import BadInput
from hcmr_app.cli.options import settings_from_options
from hcmr_app.runtime.run_report import settings_as_data
from hcmr_app.settings import setting_names, settings_from


def test_dotted_names_and_tables_say_the_same():
    dotted = settings_from({"link.feedback_bits": 6, "channel.doppler_hz": 3, "params.n": 1})
    tables = {"link": {"feedback_bits": 6}, "channel": {"doppler_hz": 3}, "params": {"n": 1}}
    assert dotted == settings_from(tables)
    assert dotted.link.feedback_bits == 6
    assert dotted.channel_settings().doppler_hz == 3


def test_options_override_set_which_overrides_the_file(write):
    config = write(
        "a.toml", '\ufeffseed = 1\r\nsnr = 1\r\nscheme = "mr"\r\n[link]\r\nfft_size = 128'
    )
    settings = settings_from_options(config, ["seed=2", "snr=2", "radio=wired"], snr=0.0, k1=None)
    assert (settings.scheme, settings.seed, settings.snr, settings.radio) == ("mr", 2, 0, "wired")
    assert settings.link.fft_size == 128


def test_speeds_override_a_files_groups(write):
    settings = settings_from({"speeds": "2,1,1", "redundancy": 2}, write("a.toml", "k1 = 5"))
    assert settings.k1 is None


def test_python_values_are_taken_as_they_come():
    values = {"gamma1": Fraction(2, 3), "snr": np.float32(5), "fail": "3@map", "seed": np.int64(4)}
    settings = settings_from(values)
    assert (settings.gamma1, settings.snr, settings.seed) == ("2/3", 5, 4)
    assert settings.failures() == {3: "map"}


def test_a_reports_settings_can_be_given_again():
    settings = settings_from({"snr": 7, "channel.near_far_db": 3, "uri": ["ip:127.0.0.1:1"]})
    assert settings_from(settings_as_data(settings)) == settings


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"shceme": "mr"}, "Did you mean 'scheme'"),
        ({"link.feedback_bit": 3}, "Did you mean 'link.feedback_bits'"),
        ({"doppler_hz": 3}, "Did you mean 'channel.doppler_hz'"),
        ({"radio": "gnu-radio"}, "Did you mean 'gnuradio'"),
        ({"link.feedback_bits": 99}, "link.feedback_bits cannot be 99.*<= 16"),
        ({"seed": "one"}, "seed cannot be 'one'"),
        ({"snr": float("nan")}, "snr"),
        ({"fail": ["3@lunch"]}, "like 3@map"),
        ({"fail": ["3@map", "3@reduce"]}, "node 3 twice"),
    ],
)
def test_mistakes_are_named(values, message):
    with pytest.raises(BadInput, match=message):
        settings_from(values)


def test_bad_toml_names_its_line(write):
    with pytest.raises(BadInput, match=r"a\.toml is not valid TOML.*line 2"):
        settings_from({}, write("a.toml", "seed = 1\ngamma1 = 2/3\n"))


def test_the_manual_names_every_setting():
    manual = "".join(
        page.read_text("utf-8") for page in (Path(__file__).parents[2] / "docs").glob("*.md")
    )
    names = (name.rpartition(".")[2] for name in setting_names())
    assert [name for name in names if f"{name}`" not in manual] == []


@pytest.mark.parametrize(
    "typed", ["1.10", "1.5", "1e3", "007", "0x1f", "1_000", "2024-01-01", "+1"]
)
def test_set_keeps_the_spelling_of_a_parameter(typed):
    assert str(settings_from_options(None, [f"params.x={typed}"]).params["x"]) == typed


def test_set_still_gives_parameters_their_toml_types():
    given = ["params.a=3", "params.b=0.5", "params.c=[1, 2]", "params.d=true", 'params.e="3"']
    params = settings_from_options(None, given).params
    assert params == {"a": 3, "b": 0.5, "c": [1, 2], "d": True, "e": "3"}


def test_none_is_a_kind_of_fading_and_switches_other_settings_off(write):
    config = write("a.toml", 'preset = "pluto-free"\n[channel]\ndc_offset_dbc = "none"')
    given = ["channel.fading=none", "channel.transmit_evm_db=none"]
    channel = settings_from_options(config, given).channel_settings()
    assert (channel.fading, channel.transmit_evm_db, channel.dc_offset_dbc) == ("none", None, None)


def test_a_module_stands_for_a_chains_file():
    assert settings_from({"gnuradio_receive": pytest}).gnuradio_receive == pytest.__file__
