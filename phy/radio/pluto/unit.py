"""One unit's settings, buffers and loss flags: every call into pyadi-iio and libiio."""

import errno
import time
from collections.abc import Callable
from contextlib import suppress
from types import ModuleType
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from phy.errors import BadInput
from phy.radio.pluto.settings import MUTED_GAIN_DB, PlutoSettings, canonical_uri

Rails = NDArray[np.int16]  # [2 * sample], I then Q

STATUS_REGISTER = 0x80000088
OVERFLOW = 0x4
UNDERFLOW = 0x1
FIRST_RX_GAIN_DB = 30.0
BUSY_WAIT_S = 1.0
TOLERANCE_HZ = 10  # the synthesisers land a few hertz from the request


def load_libraries() -> tuple[ModuleType, ModuleType]:
    """Import `adi` and `iio`, or say what to install."""
    try:
        import adi
        import iio
    except Exception as error:  # a mismatch may be an OSError, AttributeError or TypeError
        raise BadInput(
            f"pyadi-iio cannot load libiio ({type(error).__name__}: {error}). Install libiio 0.24 "
            "or 0.25 (Debian: apt-get install libiio0), then pip install pyadi-iio 'pylibiio<1'."
        ) from None
    if iio.version[0] != 0:
        raise BadInput(
            f"libiio {iio.version[0]}.{iio.version[1]} is not supported. "
            "Install libiio 0.24 or 0.25, then pip install 'pylibiio<1'."
        )
    return adi, iio


class Unit:
    """A connection to one Pluto. Methods raise OSError when the unit does not answer."""

    def __init__(self, uri: str, settings: PlutoSettings) -> None:
        self.uri = canonical_uri(uri)
        self.settings = settings
        self.rx_gain_db = FIRST_RX_GAIN_DB if settings.rx_gain_db is None else settings.rx_gain_db
        self.sdr = cast(Any, None)
        self.connect()
        self._claim_buffers()  # so that a unit in use elsewhere is left as it is
        attributes = self.sdr.ctx.attrs
        self.serial: str = attributes.get("hw_serial", "")
        self.model: str = attributes.get("hw_model", "")
        self.firmware: str = attributes.get("fw_version", "")

    def connect(self) -> None:
        adi, iio = load_libraries()
        self.disconnect()
        # Given a context, pyadi-iio never looks for a unit of its own.
        context = iio.Context(self.uri)
        context.set_timeout(round(1e3 * self.settings.timeout_s))
        try:
            self.sdr = adi.Pluto(context)
        except Exception as error:  # pyadi-iio raises the bare class
            raise BadInput(f"{self.uri} is not a Pluto ({error}). Check the URI.") from None

    def disconnect(self) -> None:
        """Release the buffers and then the context; the other order can crash libiio."""
        if self.sdr is not None:
            self.close_buffers()
            self.sdr = None

    def configure(self) -> None:
        """Set and read back everything, since a unit keeps what the last program left."""
        sdr, settings = self.sdr, self.settings
        assert settings.frequency_hz is not None
        rate_hz = round(settings.sample_rate_hz)
        self.mute()
        sdr.dds_scales = [0] * 4  # the tones come back whenever no buffer is open
        self._set("loopback", 0)
        self._set("rx_lo", round(settings.frequency_hz), TOLERANCE_HZ)
        self._set("tx_lo", round(settings.frequency_hz), TOLERANCE_HZ)
        # The chip calibrates its transmitter as the filters change. That needs the oscillator,
        # and should happen on the user's frequency.
        self._power_oscillator(True)
        self._set("sample_rate", rate_hz, TOLERANCE_HZ)
        self._set("rx_dec8_filter_en", False)
        self._set("tx_int8_filter_en", False)
        self._set("rx_rf_bandwidth", rate_hz, TOLERANCE_HZ)
        self._set("tx_rf_bandwidth", rate_hz, TOLERANCE_HZ)
        self._set("gain_control_mode_chan0", "manual")  # or the gain is silently ignored
        self._set("rx_hardwaregain_chan0", float(round(self.rx_gain_db)))
        self.mute()

    def _set(self, name: str, value: float | str, tolerance: float = 0) -> None:
        try:
            setattr(self.sdr, name, value)
        except (ConnectionError, TimeoutError):
            raise
        except (OSError, ValueError):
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
        self._set("rx_hardwaregain_chan0", self.rx_gain_db)

    def unmute(self) -> None:
        self._power_oscillator(True)
        self._set("tx_hardwaregain_chan0", round(4 * self.settings.tx_gain_db) / 4)

    def mute(self) -> None:
        """The oscillator leaks even at the lowest gain, so it is powered down too."""
        self.sdr.tx_hardwaregain_chan0 = MUTED_GAIN_DB
        self._power_oscillator(False)

    def _power_oscillator(self, on: bool) -> None:
        self.sdr._set_iio_attr("altvoltage1", "powerdown", True, int(not on))

    def open_buffers(self) -> None:
        """Start capturing, and get ready to transmit from the first block pushed.

        `rx()` and `tx()` are not used: they reopen a failed buffer unannounced, and convert
        every sample, wanted or not.
        """
        sdr, settings = self.sdr, self.settings
        self._claim_buffers()
        sdr.rx_buffer_size = sdr._tx_buffer_size = settings.block_samples
        sdr.disable_dds()
        sdr._tx_init_channels()
        sdr._rx_init_channels()

    def _claim_buffers(self) -> None:
        """Size both queues. The unit refuses while one is open, and is slow to see one close."""
        deadline_s = time.monotonic() + BUSY_WAIT_S
        while True:
            try:
                self.sdr._rxadc.set_kernel_buffers_count(self.settings.rx_blocks)
                self.sdr._txdac.set_kernel_buffers_count(self.settings.tx_blocks)
                return
            except OSError as error:
                if error.errno != errno.EBUSY or time.monotonic() > deadline_s:
                    raise
            time.sleep(0.01)

    def read_block(self) -> Rails:
        self.sdr._rxbuf.refill()
        return np.frombuffer(self.sdr._rxbuf.read(), "<i2")

    def push_block(self, rails: Rails) -> None:
        """Queue a block, and wait until the unit has room for another."""
        self.sdr._tx_buffer_push(rails)

    def cancel_buffers(self) -> None:
        """Wake the threads that wait in `read_block` and `push_block`."""
        for buffer in (self.sdr._txbuf, self.sdr._rxbuf):
            if buffer:
                buffer.cancel()

    def close_buffers(self) -> None:
        self.sdr.tx_destroy_buffer()
        self.sdr.rx_destroy_buffer()

    def take_losses(self) -> list[str]:
        """Name the loss flags that are set, and clear them."""
        losses = []
        for name, device, mask in (
            ("receive overflow", self.sdr._rxadc, OVERFLOW),
            ("transmit underflow", self.sdr._txdac, UNDERFLOW),
        ):
            flags = device.reg_read(STATUS_REGISTER)
            if flags & mask:
                device.reg_write(STATUS_REGISTER, flags)
                losses.append(name)
        return losses

    def close(self, stop_streams: Callable[[], None] = lambda: None) -> bool:
        """Mute and let go, and tell whether muting worked. It may take a new connection."""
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
        self.disconnect()
        return muted
