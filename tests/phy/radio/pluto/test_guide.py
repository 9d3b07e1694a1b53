import re
from pathlib import Path

import adi
import iio
import msgspec
import pytest

from phy.radio.pluto.emulator.description import TX
from phy.radio.pluto.settings import PlutoSettings

GUIDE = (Path(__file__).resolve().parents[4] / "docs" / "pluto.md").read_text("utf-8")


@pytest.mark.parametrize(
    "point",
    [
        "Nothing here has been run on a radio",
        "**Eject** the drive",
        "run this **on the unit**",
        "fw_setenv refclk_source internal",
        "usb_ethernet_mode = ncm",
        "`fw_setenv ad936x_ext_refclk_override`",
        "libiio-utils",
        "iio_info -S usb",
        "password `analog`",
        "libiio 0.24 to 0.26",
        "±25 ppm",
    ],
)
def test_the_guide_makes_the_points_that_a_first_day_needs(point):
    assert point in " ".join(GUIDE.split())


def test_the_guide_lists_every_setting_with_its_default():
    listed = dict(re.findall(r"^\| `(\w+)` \| (\S+) \|", GUIDE, re.MULTILINE))
    for name, default in msgspec.structs.asdict(PlutoSettings()).items():
        shown = listed[name]
        assert not default or msgspec.json.decode(shown) == default, name


def test_the_guides_line_puts_a_unit_back_on_the_air(bench):
    one = bench(1)
    one.open(1).close()
    chip = one.lab.devices[0].chip
    assert not chip.is_on_air(TX)
    exec(re.search(r"`(sdr\..+?)`", GUIDE)[1], {"sdr": adi.Pluto(iio.Context(one.lab.uris[0]))})
    assert chip.is_on_air(TX)
