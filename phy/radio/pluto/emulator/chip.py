"""A unit's settings: what it accepts, what it reads back, and its status registers."""

import errno
import math
from typing import NamedTuple

import numpy as np

from phy.radio.pluto.emulator import description
from phy.radio.pluto.emulator.description import (
    ADC,
    DAC,
    DEBUG,
    IQ_CHANNELS,
    PHY,
    RX,
    RX_LO,
    RXS,
    TX,
    TX_LO,
    TXS,
)

STATUS_REGISTER = 0x80000088
LOSS_FLAGS = {ADC: 0x4, DAC: 0x1}  # overflow and underflow
LOWEST_RATE_HZ = {"0": 2_083_333, "1": 520_833}  # with the FIR off and on
SYNTHESISER_STEP_HZ = 2.4
LOWEST_TX_GAIN_DB = -89.75
ANTENNA_PORTS = {RX: "A_BALANCED", TX: "A"}
TEST_POINTS = {TX: "1", RX: "2"}  # the first number of `bist_tone` and `bist_prbs`


class Fir(NamedTuple):
    taps: tuple[int, ...]
    factor: int  # of its rate over the sample rate


def refusal(number: int = errno.EINVAL) -> OSError:
    """The server answers an OSError with its negated number."""
    return OSError(number, errno.errorcode[number])


class Chip:
    def __init__(self, generator: np.random.Generator, antennas: int) -> None:
        self.generator = generator
        self.attributes = description.power_on_attributes(antennas)
        self.receivers, self.transmitters = RXS[:antennas], TXS[:antennas]
        self.fir = Fir((), 0)
        self._stored_reference_hz = self.number(PHY, "xo_correction")
        self.status = dict.fromkeys(LOSS_FLAGS, 0)
        self.phases = {place: self._draw_phase() for place in (RX_LO, TX_LO)}  # in turns
        self._addresses = dict.fromkeys(LOSS_FLAGS, 0)

    def number(self, place: str, name: str) -> float:
        return float(self.attributes[place][name].split()[0])

    @property
    def is_muted(self) -> bool:
        loudest_db = max(self.number(place, "hardwaregain") for place in self.transmitters)
        return loudest_db <= LOWEST_TX_GAIN_DB and self.number(TX_LO, "powerdown") == 1

    def is_gain_manual(self, place: str) -> bool:
        return self.attributes[place]["gain_control_mode"] == "manual"

    @property
    def trim(self) -> float:
        """By what share `xo_correction` has raised the carriers and the sample rate."""
        return self._stored_reference_hz / self.number(PHY, "xo_correction") - 1

    def is_on_air(self, path: str) -> bool:
        """Whether RX or TX is awake, has its oscillator, and is switched to its antenna."""
        return (
            self.attributes[PHY]["ensm_mode"] == "fdd"
            and not self.number(RX_LO if path == RX else TX_LO, "powerdown")
            and self.attributes[path]["rf_port_select"] == ANTENNA_PORTS[path]
        )

    def is_testing(self, path: str) -> bool:
        """Whether a built-in test signal takes the place of the samples."""
        return TEST_POINTS[path] in (self.attributes[DEBUG][n] for n in ("bist_tone", "bist_prbs"))

    def flag_loss(self, device: str) -> None:
        self.status[device] |= LOSS_FLAGS[device]

    def steer_gain(self, place: str, gain_db: float) -> None:
        """The automatic gain control's own way of setting the gain."""
        lowest, _, highest = self._range(RX, "hardwaregain")
        self.attributes[place]["hardwaregain"] = (
            f"{round(min(max(gain_db, lowest), highest)):.6f} dB"
        )

    def read(self, place: str, name: str) -> str:
        if name not in self.attributes.get(place, {}):
            raise refusal(errno.ENOENT)
        if name == "direct_reg_access":
            device = place.split()[0]
            return hex(self.status[device] if self._addresses[device] == STATUS_REGISTER else 0)
        return self.attributes[_keeper(place, name)][name]

    def write(self, place: str, name: str, text: str) -> None:
        self.read(place, name)
        place = _keeper(place, name)
        if name.endswith(("_available", "_rates", "_bytes")):
            raise refusal(errno.EACCES)
        is_asleep = self.attributes[PHY]["ensm_mode"] == "sleep"
        if is_asleep and (name == "hardwaregain" or place in self.phases):
            raise refusal()
        try:
            self.attributes[place][name] = self._accept(place, name, text.strip())
        except ValueError, IndexError, OverflowError:
            raise refusal() from None

    def _accept(self, place: str, name: str, text: str) -> str:
        """Act on a write, and return what the attribute reads from now on."""
        match name:
            case "direct_reg_access":
                self._access_register(place.split()[0], text)
            case "filter_fir_config":
                lines = text.splitlines()
                taps = tuple(int(line.split(",")[0]) for line in lines if "," in line)
                self.fir = Fir(taps, int(_one_of(lines[0].split()[-1], "1 2 4")))
                return "FIR Rx: {0},{1} Tx: {0},{1}".format(len(taps), self.fir.factor)
            case "voltage_filter_fir_en":
                lowest_hz = LOWEST_RATE_HZ[_one_of(text, "0 1" if self.fir.taps else "0")]
                if self.number(RX, "sampling_frequency") < lowest_hz:
                    raise refusal()
                self.attributes[RX]["sampling_frequency_available"] = f"[{lowest_hz} 1 61440000]"
            case "sampling_frequency" if place in (RX, TX):
                self._set_rate(int(self._within(RX, name, int(text))))
            case _ if name == "sampling_frequency" or name.endswith(("_mode", "_select")):
                _one_of(text, self.attributes[place][f"{name}_available"])
            case "rf_bandwidth" | "xo_correction":
                self._within(place, name, int(text))
            case "hardwaregain":
                if place in RXS and not self.is_gain_manual(place):
                    raise refusal()
                return f"{self._within(place, name, float(text.removesuffix('dB'))):.6f} dB"
            case "frequency" if place in self.phases:
                return self._tune(place, self._within(place, name, int(text)))
            case "powerdown":
                if _one_of(text, "0 1") != self.attributes[place][name]:
                    self.phases[place] = self._draw_phase()
            case "bist_tone":
                point, _frequency, _level, _mask = text.split()
                return _one_of(point, "0 1 2")
            case "loopback" | "bist_prbs":
                _one_of(text, "0 1 2")
            case _:
                float(text)
        return text

    def _access_register(self, device: str, text: str) -> None:
        address, *value = (int(word, 0) for word in text.split())
        self._addresses[device] = address
        if value and address == STATUS_REGISTER:
            self.status[device] &= ~value[0]  # writing a one clears the flag

    def _set_rate(self, rate_hz: int) -> None:
        iq = self.attributes.keys() & {*IQ_CHANNELS[ADC], *IQ_CHANNELS[DAC]}
        for place in (RX, TX, *iq):
            self.attributes[place]["sampling_frequency"] = str(rate_hz)
        for place in iq:
            self.attributes[place]["sampling_frequency_available"] = f"{rate_hz} {rate_hz // 8} "
        self.attributes[PHY]["tx_path_rates"] = description.path_rates(rate_hz)

    def _tune(self, place: str, frequency_hz: float) -> str:
        self.phases[place] = self._draw_phase()
        if place == RX_LO:
            low_band = frequency_hz < 1.3e9
            self.attributes[RX]["hardwaregain_available"] = "[-1 1 73]" if low_band else "[-3 1 71]"
        return str(int(SYNTHESISER_STEP_HZ * math.floor(frequency_hz / SYNTHESISER_STEP_HZ)))

    def _range(self, place: str, name: str) -> list[float]:
        return [float(word) for word in self.read(place, f"{name}_available")[1:-1].split()]

    def _within(self, place: str, name: str, value: float) -> float:
        lowest, step, highest = self._range(place, name)
        if not lowest <= value <= highest:
            raise refusal()
        return step * round(value / step)

    def _draw_phase(self) -> float:
        return float(self.generator.random())


def _keeper(place: str, name: str) -> str:
    """The second antenna has its own gain and gain control, and shares all else with the first."""
    is_own = name in ("hardwaregain", "gain_control_mode")
    return place if is_own else {RXS[1]: RX, TXS[1]: TX}.get(place, place)


def _one_of(text: str, choices: str) -> str:
    if text not in choices.split():
        raise refusal()
    return text
