import pytest
from hypothesis import given
from hypothesis import strategies as st

from phy.errors import BadInput
from phy.radio.pluto.settings import PlutoSettings, canonical_uri, check_settings

TWO = ("ip:127.0.0.1:5001", "ip:127.0.0.1:5002")


@pytest.mark.parametrize(
    "uri",
    [
        *("", " ", "ip:", "usb:", "usb:1", "local:", "xml:a.xml", "127.0.0.1", "ip:pluto.local"),
        *("ip:127.0.0", "ip:127.0.0.1:", "ip:127.0.0.1:0", "ip:127.0.0.1:65536", "ip:0.0.0.0"),
        *("ip:224.0.0.251", "ip:255.255.255.255", "ip:127.0.0.01", "ip:127.0.0.1,x", "ip:１.2.3.4"),
    ],
)
def test_a_uri_that_does_not_name_one_unit_is_refused(uri):
    with pytest.raises(BadInput, match="does not name one unit"):
        canonical_uri(uri)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (" ip:192.168.2.1\r\n", "ip:192.168.2.1"),
        ("ip:192.168.2.1:30431", "ip:192.168.2.1"),
        ("ip:127.0.0.1:05001", "ip:127.0.0.1:5001"),
        ("usb:001.04.5", "usb:1.4.5"),
    ],
)
def test_uris_have_one_spelling(typed, meant):
    assert canonical_uri(typed) == meant


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"uris": TWO[:1]}, "2 nodes need 2 units, but"),
        ({"uris": ()}, "--uri once a node"),
        ({"frequency_hz": None}, "Nothing is sent without a frequency"),
        ({"frequency_hz": 915.0}, "in hertz"),
        ({"frequency_hz": float("nan")}, "in hertz"),
        ({"sample_rate_hz": 20e6}, "cannot sustain 20 MS/s"),
        ({"sample_rate_hz": 5e5}, "between 521000 and 2500000"),
        ({"lead_time_s": 0.01}, "lead_time_s to 0.017"),
    ],
)
def test_bad_settings_name_their_cure(changes, message):
    with pytest.raises(BadInput, match=message):
        check_settings(PlutoSettings(**{"uris": TWO, "frequency_hz": 915e6, **changes}), 2)


@given(st.floats(521e3, 2.5e6), st.floats(0.018, 0.25))
def test_the_transmit_queue_and_one_block_more_fit_in_the_lead_time(rate_hz, lead_s):
    settings = PlutoSettings(
        uris=TWO, frequency_hz=915e6, sample_rate_hz=rate_hz, lead_time_s=lead_s
    )
    check_settings(settings, 2)
    assert settings.block_samples % 2 == 0
    assert (settings.tx_blocks + 1) * settings.block_samples < settings.lead_samples
