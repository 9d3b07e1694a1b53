"""What stands behind the test driver: devices with the habits of SoapySDR's three main drivers.

Methods in camel case answer the calls of those names. What a real device would get wrong in
silence is noted in `misuses`. Nothing here was measured on a radio.
"""

import math
from collections import deque
from fractions import Fraction

import numpy as np

from phy.radio.pluto.emulator.air import Synthesiser
from phy.radio.pluto.emulator.hardware import Hardware

TX, RX = 0, 1
END_BURST, HAS_TIME = 2, 4
TIMEOUT, STREAM_ERROR, CORRUPTION, OVERFLOW, NOT_SUPPORTED, TIME_ERROR, UNDERFLOW = range(
    -1, -8, -1
)
UNIT_POWER_AXIS = 10 ** (-12 / 20) * math.sqrt(2)  # at the middle gain it has the preset's SNR
RX_SCALE_DB = -34  # at the middle gain


class Device:
    trim = 0.0
    has_gain_mode = True
    padding = 1  # a burst is filled up to a multiple of this
    fifo_samples = 1 << 17
    stamp_fraction = 0  # of a sample, by which timestamps lie off the whole multiples of its period
    time_sources = ()

    def __init__(self, node, bench):
        self.node, self.bench, self.serial = node, bench, f"serial-{node}"
        self.generator = np.random.default_rng(node)
        self.hardware = Hardware(coupling_db=20, leakage_dbc=-40, antennas=bench.antennas)
        self.gains_db = np.array([[low + 7.0] * bench.antennas for low, _ in self.gain_ranges])
        self.is_automatic, self.ports = [self.has_gain_mode] * bench.antennas, {}
        self.clock_source = self.time_source = "internal"
        self.reference_hz, self.rate_hz = 0, 1e6
        self.rf_hz, self.bb_hz = {TX: 1e9, RX: 1e9}, np.zeros((2, bench.antennas))
        self.phases = {TX: 0.0, RX: 0.0}
        self.ahead_s, self.at_next_pulse_s = Fraction(1_790_000_000 + 1000 * node, 1), None
        self.is_open = self.is_unplugged = self.is_stalled = self.is_settled = False
        self.is_full_duplex = self.has_timestamps = True
        self.short_writes = None  # the most that a write takes
        self.active, self.faults, self.misuses = set(), set(), []
        self.samples_sent = self.bursts = self.channels = 0
        self.release()

    def release(self):
        self.is_open, self.active = False, set()
        self.queued, self.heard, self.statuses = deque(), deque(), deque()
        self.cursor, self.is_dropping, self.padded_to = None, False, -math.inf

    def state(self):
        clocks = self.clock_source, self.reference_hz, self.time_source
        return self.gains_db.tolist(), [*self.is_automatic], clocks

    # Settings

    def make(self):
        if self.is_open:
            raise RuntimeError("the interface is claimed")
        self.is_open = True

    def getHardwareKey(self):
        return type(self).__name__

    def getHardwareInfo(self):
        return self.serial_key, self.serial

    def getNumChannels(self):
        return self.bench.antennas

    def getFullDuplex(self):
        return self.is_full_duplex

    def listAntennas(self, way):
        return self.antennas[way]

    def setAntenna(self, way, channel, name):
        self.ports[way, channel] = name

    def getGainRange(self, way):
        return self.gain_ranges[way]

    def getGain(self, way, channel):
        return self.gains_db[way, channel]

    def setGain(self, way, channel, gain_db):
        if way == TX or not self.is_automatic[channel]:
            self.gains_db[way, channel] = gain_db
        if way == TX and self.queued and gain_db > self.gain_ranges[TX][0]:
            self.misuses.append("the gain rose under a queued burst")

    def hasGainMode(self):
        return self.has_gain_mode

    def getGainMode(self, channel):
        return self.is_automatic[channel]

    def setGainMode(self, channel, automatic):
        self.is_automatic[channel] = bool(automatic)

    def listFrequencies(self):
        return "RF", "BB"

    def getFrequency(self, way, channel=0):
        return self.rf_hz[way] + self.bb_hz[way, channel]

    def setFrequency(self, way, channel, frequency_hz, component=None):
        if component == "BB":
            self.bb_hz[way, channel] = frequency_hz
        else:
            self.rf_hz[way], self.phases[way] = min(frequency_hz, 3.8e9), self.generator.random()

    def getSampleRate(self):
        return self.rate_hz

    def setSampleRate(self, rate_hz):
        self.rate_hz = rate_hz

    def setBandwidth(self, width_hz):
        if width_hz < 5e6:
            raise RuntimeError("the filter is out of range")

    def listClockSources(self):
        return "internal", self.outside_clock

    def getClockSource(self):
        return self.clock_source

    def setClockSource(self, source):
        self.clock_source = source

    def getReferenceClockRate(self):
        return self.reference_hz

    def setReferenceClockRate(self, rate_hz):
        self.reference_hz = rate_hz

    @property
    def is_locked(self):
        return self.clock_source == self.outside_clock and self.bench.has_reference

    def listSensors(self):
        return ()

    def listTimeSources(self):
        return self.time_sources

    def getTimeSource(self):
        return self.time_source

    def setTimeSource(self, source):
        """Unimplemented, it succeeds."""

    def hasHardwareTime(self, what):
        return what == ""

    def getHardwareTime(self, what):
        return self.stamp_ns(self.now)

    def setHardwareTime(self, time_ns, what):
        """Unimplemented, it succeeds."""

    # Time. Counts are the air's.

    @property
    def now(self):
        return self.bench.air.counts[self.node - 1] if self.bench.air else 0

    def stamp_ns(self, count):
        counted_s = (count + self.stamp_fraction) / Fraction(self.rate_hz)
        return round(10**9 * (self.bench.idle_s + self.ahead_s + counted_s))

    def count_at(self, time_ns):
        return round((time_ns - self.stamp_ns(0)) * Fraction(self.rate_hz) / 10**9)

    # Streams

    def setupStream(self, way, sample_format, channels, last_channel, arguments):
        assert sample_format == "CF32" and channels == last_channel + 1
        self.channels, self.stream_arguments = channels, arguments

    def getStreamMTU(self):
        return self.mtu

    def activateStream(self, way, flags, time_ns, count):
        if count or (flags and self.channels == 1):
            return STREAM_ERROR  # as a start at a stated time does if it comes late
        self.bench.switch_on(self)
        self.active.add(way)
        self.faults.discard("broken")
        return 0

    def deactivateStream(self, way):
        if way == TX and self.cursor is not None:
            self.misuses.append("a burst was left open")
        self.active.discard(way)
        return 0

    def closeStream(self, way):
        if way in self.active:
            self.misuses.append("an active stream was closed")

    def readStream(self, count, timeout_us):
        if "broken" in self.faults:
            return STREAM_ERROR, 0, 0
        if self.take_fault("overflowed") and self.tells_overflow:
            return OVERFLOW, 0, 0
        if not self.bench.wait_for_samples(self, timeout_us / 1e6):
            return STREAM_ERROR if self.is_unplugged else TIMEOUT, 0, 0
        start, samples = self.heard.popleft()
        if self.take_fault("corruption"):
            return CORRUPTION, 0, 0
        if len(samples) > (count := min(count, self.most_read)):
            self.heard.appendleft((start + count, samples[count:]))
        samples = samples[:count]
        return len(samples), HAS_TIME * self.has_timestamps, self.stamp_ns(start), samples.T

    def writeStream(self, flags, time_ns, timeout_us, samples):
        samples = samples.reshape(self.channels, -1).T.copy()  # queues hold [sample, channel]
        if len(samples) > self.mtu:
            self.misuses.append("a write was longer than the MTU")
        if (
            sum(len(queued) for _, queued in self.queued) > self.fifo_samples
            or "full" in self.faults
        ):
            return TIMEOUT
        if len(samples) > (most := self.short_writes or self.mtu):
            samples, flags = samples[:most], flags & ~END_BURST
        if self.cursor is None:
            if not flags & HAS_TIME:
                self.misuses.append("a burst had no time")
            start = self.count_at(time_ns) if flags & HAS_TIME else self.now
            if self.now <= start < self.padded_to:
                self.misuses.append("a burst began in the last one's padding")
            self.is_dropping = self.take_fault("late") or start < max(self.now, self.padded_to)
            if self.is_dropping and (code := self.tell_late(time_ns)):
                return code
            self.is_dropping |= self.take_fault("late unreported")
            self.cursor = self.burst_start = start
            self.bursts += 1
        elif flags & HAS_TIME:
            self.misuses.append("a time came within a burst")
        if not self.is_dropping:
            if self.cursor < self.now or self.take_fault("underflow"):
                self.cursor = max(self.cursor + 50, self.now)
                self.statuses.append((UNDERFLOW, 0, 0))
            since_start = np.arange(len(samples)) + (self.cursor - self.burst_start)
            turns = np.outer(since_start, self.bb_hz[TX, : self.channels] / self.rate_hz)
            mixer = np.exp(2j * np.pi * turns)
            self.queued.append((self.cursor, self.to_dac(samples) * mixer))
        self.cursor += len(samples)
        if flags & END_BURST:
            self.padded_to = self.cursor + (self.burst_start - self.cursor) % self.padding
            if self.tells_burst_end:
                self.statuses.append((0, END_BURST | HAS_TIME, self.stamp_ns(self.cursor)))
            self.cursor = None
        return len(samples)

    def readStreamStatus(self, way):
        if way == RX or "no status" in self.faults:
            return NOT_SUPPORTED, 0, 0
        return self.statuses.popleft() if self.statuses else (TIMEOUT, 0, 0)

    def tell_late(self, time_ns):
        self.statuses.append((TIME_ERROR, HAS_TIME, time_ns))

    def take_fault(self, kind):
        is_due = kind in self.faults
        self.faults.discard(kind)
        return is_due

    def to_dac(self, samples):
        return samples.view(np.float32).clip(-1, 1).view(np.complex64)

    # As the air sees it

    @property
    def tx_amplitudes(self):
        amplitudes = 10 ** (self.above_middle_db(TX) / 20) * (TX in self.active)
        return amplitudes * (np.arange(len(amplitudes)) < self.channels)

    @property
    def is_receiving(self):
        return RX in self.active

    def above_middle_db(self, way):
        return self.gains_db[way] - sum(self.gain_ranges[way]) / 2

    def synthesiser(self, sending):
        frequency_hz = self.rf_hz[TX] if sending else self.getFrequency(RX)
        return Synthesiser(frequency_hz, self.rate_hz, self.phases[TX if sending else RX])

    def dac_output(self, start, count):
        out = np.zeros((self.bench.antennas, count), np.complex64)
        for at, samples in self.queued:
            part = samples[max(start - at, 0) : max(start + count - at, 0)]
            out[: self.channels, max(at - start, 0) :][:, : len(part)] += part.T / UNIT_POWER_AXIS
            self.samples_sent += np.count_nonzero(part)
        while self.queued and self.queued[0][0] + len(self.queued[0][1]) <= start + count:
            self.queued.popleft()
        return out

    def adc_input(self, samples):
        if any(self.is_automatic[: self.channels]):
            self.misuses.append("the gain control was on")
        if self.take_fault("overflow"):
            self.faults.add("overflowed")
        elif not self.is_stalled:
            gains = 10 ** ((RX_SCALE_DB + self.above_middle_db(RX)) / 20)
            iq = samples.view(np.float32) * gains.astype(np.float32)[:, None]
            iq = np.rint(2048 * iq[: self.channels]).clip(-2048, 2047) / 2048
            self.heard.append((self.now - samples.shape[1], iq.view(np.complex64).T))


class Uhd(Device):
    serial_key, outside_clock = "mboard_serial", "external"
    gain_ranges = (0, 89.75), (0, 76)
    antennas = ("TX/RX",), ("TX/RX", "RX2")
    mtu, most_read, fifo_samples = 2040, math.inf, 30_000
    tells_overflow = tells_burst_end = True
    stamp_fraction = Fraction(1, 2)
    time_sources = "internal", "external"

    def setFrequency(self, way, channel, hz, component=None):
        """The synthesiser has steps, and each channel's digital mixer makes up the rest."""
        super().setFrequency(way, channel, hz if component else round(hz, -4), component)
        if not component:
            self.bb_hz[way, channel] = hz - round(hz, -4)

    def activateStream(self, way, flags, time_ns, count):
        if way == RX and self.channels > 1 and not flags & HAS_TIME:
            raise RuntimeError("stream now on multiple channels will fail to time align")
        if flags and time_ns <= self.getHardwareTime(""):
            return STREAM_ERROR
        return super().activateStream(way, flags, time_ns, count)

    def setSampleRate(self, rate_hz):
        self.rate_hz = 100e6 / round(100e6 / rate_hz)

    def listSensors(self):
        return ("ref_locked",)

    def readSensor(self):
        return str(self.is_locked).lower()

    def setTimeSource(self, source):
        self.time_source = source

    def hasHardwareTime(self, what):
        return what in ("", "PPS")

    def getHardwareTime(self, what):
        if what != "PPS":
            return self.stamp_ns(self.now)
        if not (self.bench.has_pulses and self.time_source == "external"):
            return 0
        self.bench.idle(Fraction(1, 16))
        return round(10**9 * (math.floor(self.bench.idle_s) + self.ahead_s))

    def setHardwareTime(self, time_ns, what):
        self.at_next_pulse_s = Fraction(time_ns, 10**9) if what == "PPS" else None


class Lime(Device):
    serial_key, outside_clock = "boardSerialNumber", "external"
    gain_ranges = (-12, 64), (-12, 61)
    antennas = ("NONE", "BAND1", "BAND2"), ("NONE", "LNAH", "LNAL", "LNAW")
    mtu, most_read, padding = 2 * 1020, 2 * 1020, 1020
    tells_overflow = tells_burst_end = has_gain_mode = False

    @property
    def is_locked(self):
        return super().is_locked and self.reference_hz == 10e6

    def getHardwareTime(self, what):
        """An earlier `setHardwareTime` has moved this, but not the streams' times."""
        if what:
            raise RuntimeError("unknown argument")
        return self.stamp_ns(self.now) + 123 * 10**9

    def setHardwareTime(self, time_ns, what):
        self.getHardwareTime(what)

    def activateStream(self, way, *timing):
        if not self.active:  # it calibrates, for the gains that it has
            self.phases = {way: self.generator.random() for way in self.phases}
            if self.gains_db[TX, : self.channels].min() == self.gain_ranges[TX][0]:
                self.misuses.append("it calibrated while muted")
        return super().activateStream(way, *timing)

    def tell_late(self, time_ns):
        if self.is_receiving:
            self.statuses.append((TIME_ERROR, HAS_TIME, self.stamp_ns(self.now)))


class BladeRf(Device):
    serial_key, outside_clock = "serial", "ref_in"
    gain_ranges = (-23.75, 66), (-15, 60)
    antennas = ("TX",), ("RX",)
    mtu = most_read = padding = 4096
    tells_overflow = tells_burst_end = True

    def listFrequencies(self):
        return ("RF",)

    def setSampleRate(self, rate_hz):
        self.rate_hz = rate_hz
        self.restart_counter()

    def setupStream(self, *arguments):
        super().setupStream(*arguments)
        self.has_timestamps = self.channels == 1 or self.stream_arguments == "meta=meta"

    def restart_counter(self):
        self.ahead_s = -self.bench.idle_s - (
            self.now / Fraction(self.rate_hz) if self.active else 0
        )

    def writeStream(self, flags, time_ns, timeout_us, samples):
        if timeout_us < 1000:
            self.misuses.append("a write could have waited for ever")
        return super().writeStream(flags, time_ns, timeout_us, samples)

    def tell_late(self, time_ns):
        return TIME_ERROR

    def to_dac(self, samples):
        """Floats are not clipped, so the 12 bits wrap."""
        return ((samples.view(np.float32) + 1) % 2 - 1).view(np.complex64)


MAKES = {"uhd": Uhd, "lime": Lime, "bladerf": BladeRf}
