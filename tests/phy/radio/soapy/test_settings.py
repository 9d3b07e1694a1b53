from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phy.errors import BadInput
from phy.radio.soapy.settings import SoapySettings, canonical_device, check_settings


@pytest.mark.parametrize(
    "device",
    [
        "",
        "uhd",
        "driver=uhd",
        "serial=31A",
        "driver=uhd,serial=",
        "driver=uhd,type=b200",
        "driver=remote,serial=1",
    ],
)
def test_a_string_that_would_take_whatever_is_found_is_refused(device):
    with pytest.raises(BadInput, match="does not name one device"):
        canonical_device(device)


@given(st.permutations(["driver = uhd", " serial=31A", "type=b200 ", ""]))
def test_a_device_has_one_spelling(parts):
    assert canonical_device(",".join(parts)) == "driver=uhd,serial=31A,type=b200"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"devices": ()}, "2 nodes need 2 devices"),
        ({"frequency_hz": None}, "Nothing is sent without a frequency"),
    ],
)
def test_bad_settings_name_their_cure(changes, message):
    with pytest.raises(BadInput, match=message):
        check_settings(SoapySettings(**{"devices": ("a", "b"), "frequency_hz": 1e9} | changes), 2)


def test_the_guide_lists_every_setting_and_claims_no_radio():
    guide = (Path(__file__).parents[4] / "docs/soapy.md").read_text("utf-8")
    assert all(f"`{name}`" in guide for name in SoapySettings.__struct_fields__)
    assert "Nothing here has been run on a radio" in guide
