"""What an emulated unit offers: its devices, channels and attributes at power-on."""

from xml.etree.ElementTree import Element, SubElement, tostring

PHY, DAC, ADC = "iio:device0", "iio:device2", "iio:device3"
DEVICE_NAMES = {PHY: "ad9361-phy", DAC: "cf-ad9361-dds-core-lpc", ADC: "cf-ad9361-lpc"}
SAMPLE_FORMATS = {DAC: "le:S16/16>>0", ADC: "le:S12/16>>0"}

# A place holds attributes. It is spelt as in iiod's commands.
RX, TX = f"{PHY} INPUT voltage0", f"{PHY} OUTPUT voltage0"
RX_LO, TX_LO = f"{PHY} OUTPUT altvoltage0", f"{PHY} OUTPUT altvoltage1"
FIR, DEBUG = f"{PHY} INPUT out", f"{PHY} DEBUG"
RXS, TXS = (RX, f"{PHY} INPUT voltage1"), (TX, f"{PHY} OUTPUT voltage1")  # [antenna]
# Each antenna has four of the tones, and two of each device's I and Q channels.
TONES = [f"{DAC} OUTPUT altvoltage{index}" for index in range(8)]
IQ_CHANNELS = {
    DAC: [f"{DAC} OUTPUT voltage{index}" for index in range(4)],
    ADC: [f"{ADC} INPUT voltage{index}" for index in range(4)],
}
CHANNEL_NAMES = {
    RX_LO: "RX_LO",
    TX_LO: "TX_LO",
    **{tone: f"TX{n // 4 + 1}_{'IIQQ'[n % 4]}_F{n % 2 + 1}" for n, tone in enumerate(TONES)},
}
UNSHARED = ("gain_control_mode", "hardwaregain", "hardwaregain_available", "rf_port_select")

# Each element's children, required properties and optional ones. libiio validates against them.
GRAMMAR = {
    "context": ("(context-attribute|device)*", ["name"], ["description"]),
    "context-attribute": ("EMPTY", ["name", "value"], []),
    "device": ("(channel|attribute|debug-attribute|buffer-attribute)*", ["id"], ["name"]),
    "channel": ("(scan-element?,attribute*)", ["id", "type"], ["name"]),
    "scan-element": ("EMPTY", ["index", "format"], []),
    "attribute": ("EMPTY", ["name"], ["filename"]),
    "debug-attribute": ("EMPTY", ["name"], []),
    "buffer-attribute": ("EMPTY", ["name"], []),
}

type Attributes = dict[str, dict[str, str]]  # by place, then by name


def power_on_attributes(antennas: int = 1) -> Attributes:
    rate = {"sampling_frequency": "30720000"}
    path = {
        **rate,
        "sampling_frequency_available": "[2083333 1 61440000]",
        "rf_bandwidth": "18000000",
    }
    oscillator = {"frequency_available": "[325000000 1 3800000000]", "powerdown": "0"}
    stream = {**rate, "sampling_frequency_available": "30720000 3840000 "}
    tone = {"frequency": "9279985", "raw": "1", "scale": "0.000000"}
    attributes = {
        PHY: {
            "filter_fir_config": "FIR Rx: 0,0 Tx: 0,0",
            "tx_path_rates": path_rates(30_720_000),
            "calib_mode": "auto",
            "calib_mode_available": "auto manual manual_tx_quad tx_quad rf_dc_offs rssi_gain_step",
            "ensm_mode": "fdd",
            "ensm_mode_available": "sleep wait alert fdd pinctrl pinctrl_fdd_indep",
            "xo_correction": "40000159",
            "xo_correction_available": "[39992159 1 40008159]",
        },
        DEBUG: {"loopback": "0", "bist_tone": "0", "bist_prbs": "0"},
        RX: {
            **path,
            "rf_bandwidth_available": "[200000 1 56000000]",
            "gain_control_mode": "slow_attack",
            "gain_control_mode_available": "manual fast_attack slow_attack hybrid",
            "hardwaregain": "71.000000 dB",
            "hardwaregain_available": "[-3 1 71]",
            "rf_port_select": "A_BALANCED",
            "rf_port_select_available": "A_BALANCED B_BALANCED C_BALANCED A_N A_P B_N B_P C_N C_P "
            "TX_MONITOR1 TX_MONITOR2 TX_MONITOR1_2",
            **{
                f"{name}_tracking_en": "1"
                for name in ("quadrature", "rf_dc_offset", "bb_dc_offset")
            },
        },
        TX: {
            **path,
            "rf_bandwidth_available": "[200000 1 40000000]",
            "hardwaregain": "-10.000000 dB",
            "hardwaregain_available": "[-89.750000 0.250000 0.000000]",
            "rf_port_select": "A",
            "rf_port_select_available": "A B",
        },
        RX_LO: {**oscillator, "frequency": "2400000000"},
        TX_LO: {**oscillator, "frequency": "2450000000"},
        FIR: {"voltage_filter_fir_en": "0"},
        **{TONES[n]: {**tone, "phase": "90000" if n % 4 < 2 else "0"} for n in range(4 * antennas)},
        **{place: dict(stream) for iq in IQ_CHANNELS.values() for place in iq[: 2 * antennas]},
        **{f"{device} BUFFER": {"length_align_bytes": "8"} for device in IQ_CHANNELS},
        **{f"{device} DEBUG": {"direct_reg_access": "0x0"} for device in IQ_CHANNELS},
    }
    return attributes | {
        second: dict(attributes[first]) for first, second in (RXS, TXS) if antennas > 1
    }


def path_rates(rate_hz: int) -> str:
    multiples = {"BBPLL": 32, "DAC": 4, "T2": 4, "T1": 2, "TF": 1, "TXSAMP": 1}
    return " ".join(f"{stage}:{multiple * rate_hz}" for stage, multiple in multiples.items())


def context_xml(serial: str, offered: Attributes) -> bytes:
    context = Element("context", name="network", description="hcmr emulator")
    identity = {"hw_model": "Emulated PlutoSDR", "hw_serial": serial, "fw_version": "emulated"}
    for name, value in identity.items():
        SubElement(context, "context-attribute", name=name, value=value)
    devices = {
        device: SubElement(context, "device", id=device, name=name)
        for device, name in DEVICE_NAMES.items()
    }
    for place, attributes in offered.items():
        device, *rest = place.split()
        parent, tag = devices[device], "attribute"
        if len(rest) == 1:
            tag = f"{rest[0].lower()}-attribute"
        elif rest:
            parent = SubElement(parent, "channel", id=rest[1], type=rest[0].lower())
            if place in CHANNEL_NAMES:
                parent.set("name", CHANNEL_NAMES[place])
            if place in IQ_CHANNELS.get(device, []):
                SubElement(parent, "scan-element", index=place[-1], format=SAMPLE_FORMATS[device])
        for name in attributes:
            attribute = SubElement(parent, tag, name=name)
            if len(rest) == 2:
                attribute.set("filename", _filename(place, name))
    return f'<?xml version="1.0" encoding="utf-8"?>{_doctype()}'.encode() + tostring(context)


def _filename(place: str, name: str) -> str:
    """Give a channel attribute's name in sysfs, by which GNU Radio finds it."""
    _, direction, channel = place.split()
    if place in CHANNEL_NAMES:
        channel += f"_{CHANNEL_NAMES[place]}"
    elif name not in UNSHARED:
        channel = channel.rstrip("0123")
    return f"{direction.lower().removesuffix('put')}_{channel}_{name}"


def _doctype() -> str:
    rules = []
    for element, (children, required, optional) in GRAMMAR.items():
        properties = [f"{name} CDATA #REQUIRED" for name in required]
        properties += [f"{name} CDATA #IMPLIED" for name in optional]
        rules.append(f"<!ELEMENT {element} {children}><!ATTLIST {element} {' '.join(properties)}>")
    return f"<!DOCTYPE context [{''.join(rules)}]>"
