"""One unit's settings, buffers and loss flags: every call into pyadi-iio and libiio."""

import errno
import gc
import time
from collections.abc import Callable
from contextlib import suppress
from types import ModuleType
from typing import Any, NamedTuple, cast

import numpy as np

from phy.errors import BadInput
from phy.radio.pluto.converters import RawIq
from phy.radio.pluto.settings import MUTED_GAIN_DB, PlutoSettings, canonical_uri

STATUS_REGISTER = 0x80000088
OVERFLOW = 0x4
UNDERFLOW = 0x1
FIRST_RX_GAIN_DB = 30.0
BUSY_WAIT_S = 2.0
CLAIM_SAMPLES = 1024
USUAL_KERNEL_BLOCKS = 4
REFUSALS = (errno.EINVAL, errno.ERANGE, errno.EOPNOTSUPP)
TOLERANCE_HZ = 10  # the synthesisers land a few hertz from the request
TRACKERS = ("quadrature_tracking_en", "rf_dc_offset_tracking_en", "bb_dc_offset_tracking_en")


def load_libraries() -> tuple[ModuleType, ModuleType]:
    """Import `adi` and `iio`, or say what to install."""
    try:
        import adi
        import iio
    except Exception as error:  # a mismatch may be an OSError, AttributeError or TypeError
        raise BadInput(
            f"pyadi-iio cannot load libiio ({type(error).__name__}: {error}). Install libiio 0.24 "
            "to 0.26 (Debian: apt-get install libiio0), then pip install pyadi-iio 'pylibiio<1'."
        ) from None
    if iio.version[0] != 0:
        raise BadInput(
            f"libiio {iio.version[0]}.{iio.version[1]} is not supported. "
            "Install libiio 0.24 to 0.26, then pip install 'pylibiio<1'."
        )
    return adi, iio


class Found(NamedTuple):
    """What a next program would not think to set, and closing puts back."""

    reference_hz: int
    gain_modes: tuple[str, ...]  # [antenna]


class Unit:
    """A connection to one Pluto. Methods raise OSError when the unit does not answer.

    One that is `in_use` is only read. Its serial number may show that we named it twice.
    """

    def __init__(self, uri: str, settings: PlutoSettings, found: Found | None = None) -> None:
        self.uri = canonical_uri(uri)
        self.settings = settings
        self.rx_gain_db = FIRST_RX_GAIN_DB if settings.rx_gain_db is None else settings.rx_gain_db
        self.sdr = cast(Any, None)
        self.corrected: list[str] = []  # what another program had left unusable
        self._claim: Any = None
        self.connect()
        attributes = self.sdr.ctx.attrs
        self.serial: str = attributes.get("hw_serial", "")
        self.model: str = attributes.get("hw_model", "")
        self.firmware: str = attributes.get("fw_version", "")
        self.in_use = not self.claim(BUSY_WAIT_S)
        modes = tuple(getattr(self.sdr, name) for name in self._each("gain_control_mode"))
        self.found = found or Found(int(self._reference.value), modes)
        self.reference_hz = self.found.reference_hz

    @property
    def _reference(self) -> Any:
        """What the driver takes the oscillator's frequency to be."""
        return self.sdr._ctrl.attrs["xo_correction"]

    def _each(self, setting: str) -> list[str]:
        """pyadi-iio's name for it on each antenna."""
        return [f"{setting}_chan{n}" for n in range(self.settings.antennas)]

    def connect(self) -> None:
        adi, iio = load_libraries()
        self.disconnect()
        # Given a context, pyadi-iio never looks for a unit of its own.
        context = iio.Context(self.uri)
        context.set_timeout(round(1e3 * self.settings.timeout_s))
        try:
            self.sdr = (adi.ad9361 if self.settings.antennas > 1 else adi.Pluto)(context)
        except Exception as error:  # pyadi-iio raises the bare class
            raise BadInput(f"{self.uri} is not a Pluto ({error}). Check the URI.") from None
        if self.settings.antennas > 1 and not self.sdr._ctrl.find_channel("voltage1", True):
            self.sdr = None
            raise BadInput(
                f"{self.uri} is not in 2r2t mode, which two antennas need. On a unit of revision C"
                " or D, run this over ssh:\nfw_setenv attr_name compatible; fw_setenv attr_val"
                " ad9361; fw_setenv compatible ad9361; fw_setenv mode 2r2t; reboot"
            )

    def disconnect(self) -> None:
        """Release the buffers and then the context; the other order can crash libiio.

        Over USB no new context opens until this one is gone, so do not call this while handling
        an error from the library: its traceback holds the context.
        """
        if self.sdr is not None:
            self.close_buffers()
            self.sdr = None
            gc.collect()

    def claim(self, patience_s: float) -> bool:
        """Keep other clients from streaming until we do. False if one is streaming now.

        iiod lets clients share a buffer, and ignores a change to one in use. But it refuses a
        cyclic buffer beside any other, and any other beside a cyclic one. No setting is written.
        """
        _, iio = load_libraries()

        def open_cyclic(device: Any) -> Any:
            for channel in device.channels:
                channel.enabled = channel.scan_element and channel.id in ("voltage0", "voltage1")
            return iio.Buffer(device, CLAIM_SAMPLES, True)

        deadline_s = time.monotonic() + patience_s  # a unit is slow to see a buffer close
        while True:
            try:
                self._claim = self._claim or open_cyclic(self.sdr._rxadc)
                open_cyclic(self.sdr._txdac)
                return True
            except OSError as error:
                if error.errno != errno.EBUSY:
                    raise
            if time.monotonic() > deadline_s:
                self._claim = None
                return False
            time.sleep(0.02)

    def configure(self) -> None:
        """Set and read back everything, since a unit keeps what the last program left."""
        sdr, settings = self.sdr, self.settings
        assert settings.frequency_hz is not None
        rate_hz = round(settings.sample_rate_hz)
        self._wake()
        if int(self._reference.value) != self.reference_hz:
            self._reference.value = str(self.reference_hz)
        self._set("loopback", 0)
        self._set("rx_lo", round(settings.frequency_hz), TOLERANCE_HZ)
        self._set("tx_lo", round(settings.frequency_hz), TOLERANCE_HZ)
        for device, is_output in ((sdr._rxadc, False), (sdr._txdac, True)):
            stream = device.find_channel("voltage0", is_output).attrs
            if offered := stream.get("sampling_frequency_available"):  # if the FPGA has filters,
                stream["sampling_frequency"].value = max(
                    offered.value.strip("[] ").split(), key=int
                )  # skip them
        for mode, gain in zip(
            self._each("gain_control_mode"), self._each("rx_hardwaregain"), strict=True
        ):
            self._set(mode, "manual")  # or the gain is silently ignored
            self._set(gain, float(round(self.rx_gain_db)))
        self.set_rate(rate_hz, rate_hz)

    def set_rate(self, rate_hz: int, bandwidth_hz: int) -> None:
        """The chip calibrates its transmitter as the filters change.

        That needs the oscillator, and should happen on the user's frequency.
        """
        self._power_oscillator(True)
        self._set("sample_rate", rate_hz, TOLERANCE_HZ)
        self._set("rx_rf_bandwidth", bandwidth_hz, TOLERANCE_HZ)
        self._set("tx_rf_bandwidth", bandwidth_hz, TOLERANCE_HZ)
        self.mute()

    def _wake(self) -> None:
        """Mute, and undo whatever would leave the unit deaf or dumb, which pyadi-iio does not."""
        phy = self.sdr._ctrl
        if (mode := phy.attrs["ensm_mode"].value) == "sleep":
            phy.attrs["ensm_mode"].value = "alert"  # which takes settings, but does not yet send
        self.mute()
        self.sdr.dds_scales = [0] * 8  # the tones come back whenever no buffer is open
        if mode != "fdd":
            phy.attrs["ensm_mode"].value = "fdd"
            self.corrected.append(f"ensm_mode was {mode}")
        rx, tx = (phy.find_channel("voltage0", is_output).attrs for is_output in (False, True))
        rx_oscillator = phy.find_channel("altvoltage0", True).attrs
        for place, attributes, name, wanted in (
            ("", phy.attrs, "calib_mode", "auto"),
            ("", phy.debug_attrs, "bist_tone", "0 0 0 0"),  # reads back as its first number
            ("", phy.debug_attrs, "bist_prbs", "0"),
            ("RX_LO ", rx_oscillator, "powerdown", "0"),
            ("RX ", rx, "rf_port_select", "A_BALANCED"),
            ("TX ", tx, "rf_port_select", "A"),
            *(("RX ", rx, name, str(int(self.settings.tracking))) for name in TRACKERS),
        ):
            if name in attributes and (found := attributes[name].value) != wanted.split()[0]:
                attributes[name].value = wanted
                self.corrected.append(f"{place}{name} was {found}")

    def _set(self, name: str, value: float | str, tolerance: float = 0) -> None:
        try:
            setattr(self.sdr, name, value)
        except (OSError, ValueError) as error:
            if isinstance(error, OSError) and error.errno not in REFUSALS:
                raise
            raise BadInput(
                f"{self.uri} refused {name} = {value}. Choose a value within the unit's range; "
                "a stock Pluto tunes from 325 to 3800 MHz."
            ) from None
        actual = getattr(self.sdr, name)
        if actual != value and (isinstance(value, str) or abs(actual - value) > tolerance):
            raise BadInput(
                f"{self.uri} was given {name} = {value} but reports {actual}. "
                "Stop any other program that uses the unit, or plug it in again."
            )

    def set_rx_gain(self, gain_db: float) -> None:
        """Take the nearest gain that the unit offers in this band."""
        offered = self.sdr._get_iio_attr_str("voltage0", "hardwaregain_available", False)
        lowest, _, highest = map(float, offered.strip("[] \n").split())
        self.rx_gain_db = float(round(min(max(gain_db, lowest), highest)))
        for gain in self._each("rx_hardwaregain"):
            self._set(gain, self.rx_gain_db)

    def unmute(self) -> None:
        self._power_oscillator(True)
        for gain in self._each("tx_hardwaregain"):
            self._set(gain, round(4 * self.settings.tx_gain_db) / 4)

    def mute(self) -> None:
        """The oscillator leaks even at the lowest gain, so it is powered down too."""
        self.sdr.tx_hardwaregain_chan0 = MUTED_GAIN_DB
        if second := self.sdr._ctrl.find_channel("voltage1", True):  # in 2r2t mode, used or not
            second.attrs["hardwaregain"].value = str(MUTED_GAIN_DB)
        self._power_oscillator(False)

    def _power_oscillator(self, on: bool) -> None:
        self.sdr._set_iio_attr("altvoltage1", "powerdown", True, int(not on))

    def open_buffers(self) -> None:
        """Start capturing, and get ready to transmit from the first block pushed.

        `rx()` and `tx()` are not used: they reopen a failed buffer unannounced, and convert
        every sample, wanted or not.
        """
        sdr, settings = self.sdr, self.settings
        sdr.rx_buffer_size = sdr._tx_buffer_size = settings.block_samples
        sdr.disable_dds()
        sdr._txdac.set_kernel_buffers_count(settings.tx_blocks)
        sdr._tx_init_channels()
        self._claim = None  # the transmit buffer now shows that the unit is in use
        sdr._rxadc.set_kernel_buffers_count(settings.rx_blocks)
        sdr._rx_init_channels()
        for device in (sdr._rxadc, sdr._txdac):
            device.reg_read(STATUS_REGISTER)  # the driver remembers the address

    def read_block(self) -> bytearray:
        self.sdr._rxbuf.refill()
        return self.sdr._rxbuf.read()

    def push_block(self, iq: RawIq) -> None:
        """Queue a block, and wait until the unit has room for another."""
        self.sdr._txbuf.write(iq.view(np.uint8))
        self.sdr._txbuf.push()

    def cancel_buffers(self) -> None:
        """Wake the threads that wait in `read_block` and `push_block`."""
        for buffer in (self.sdr._txbuf, self.sdr._rxbuf):
            if buffer:
                buffer.cancel()

    def close_buffers(self) -> None:
        self.sdr.tx_destroy_buffer()
        self.sdr.rx_destroy_buffer()
        self._claim = None

    def take_losses(self) -> list[str]:
        """Name the loss flags that are set, and clear them."""
        losses = []
        for name, device, mask in (
            ("receive overflow", self.sdr._rxadc, OVERFLOW),
            ("transmit underflow", self.sdr._txdac, UNDERFLOW),
        ):
            flags = int(device.debug_attrs["direct_reg_access"].value, 0)  # in one round trip
            if flags & mask:
                device.reg_write(STATUS_REGISTER, flags)
                losses.append(name)
        return losses

    def close(self, stop_streams: Callable[[], None] = lambda: None) -> bool:
        """Mute and let go, and tell whether muting worked. It may take a new connection."""
        if self.in_use:
            self.disconnect()
            return False
        muted = False
        if self.sdr is not None:
            with suppress(OSError):
                self.mute()
                muted = True
        stop_streams()
        if not muted:
            with suppress(OSError):
                self.connect()
                self.mute()
                muted = True
        if muted:
            with suppress(OSError):
                self._restore()
        self.disconnect()
        return muted

    def _restore(self) -> None:
        sdr = self.sdr
        self.close_buffers()
        if self.reference_hz != self.found.reference_hz:
            self._reference.value = str(self.found.reference_hz)
        for name, mode in zip(self._each("gain_control_mode"), self.found.gain_modes, strict=True):
            setattr(sdr, name, mode)
        for device in (sdr._rxadc, sdr._txdac):
            device.set_kernel_buffers_count(USUAL_KERNEL_BLOCKS)
