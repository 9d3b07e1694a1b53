"""`hcmr emulate`: serve emulated Plutos on this machine."""

import math
import signal
import sys
from contextlib import suppress
from typing import Annotated

from typer import Option

from phy.errors import BadInput, RunFailed
from phy.radio.pluto.emulator.faults import KINDS, check_fault, parse_fault
from phy.radio.pluto.emulator.hardware import USUAL, Hardware


def command(
    nodes: Annotated[int, Option(help="How many units to serve.")] = 7,
    antennas: Annotated[int, Option(min=1, max=2, help="2 serves units in 2r2t mode.")] = 1,
    preset: Annotated[str, Option(help="The channel that joins them.")] = "pluto-shared",
    snr: Annotated[
        float | None, Option(help="SNR in dB at a transmit gain of -30 dB; default the preset's.")
    ] = None,
    seed: Annotated[int, Option(help="Draws the channel, clocks and stream offsets.")] = 0,
    coupling: Annotated[
        float, Option(min=-100, max=60, help="A unit's own signal over the others', in dB.")
    ] = USUAL.coupling_db,
    leakage: Annotated[
        float, Option(min=-200, max=0, help="Oscillator leakage in dBc, at a gain of -30 dB.")
    ] = USUAL.leakage_dbc,
    filters: Annotated[bool, Option(help="Shape the band as a unit's filters do.")] = USUAL.filters,
    cable: Annotated[
        float, Option(min=1, help="Samples a second that a cable carries, both ways together.")
    ] = USUAL.cable_sps,
    usb: Annotated[bool, Option("--usb", help="Allow one context a unit, as USB does.")] = False,
    realtime: Annotated[
        bool, Option("--realtime", help="Follow the wall clock: a late host loses samples.")
    ] = False,
    port: Annotated[
        int | None, Option(min=1, max=65535, help="The first unit's port; default any free ones.")
    ] = None,
    fault: Annotated[
        list[str] | None,
        Option(
            metavar="UNIT:KIND@SECONDS",
            help=f"Inject {', '.join(KINDS)} after so much streaming. Repeatable.",
        ),
    ] = None,
) -> None:
    """Serve emulated Plutos on 127.0.0.1, and print their URIs. Stop with Ctrl-C."""
    if math.isnan(coupling + leakage + cable):
        raise BadInput("--coupling, --leakage and --cable take numbers, not nan.")
    faults = [parse_fault(text) for text in fault or []]
    for one in faults:
        check_fault(one, nodes)

    from phy.radio.pluto.emulator.lab import Lab

    channel = {} if snr is None else {"snr_db": snr}
    hardware = Hardware(filters, coupling, leakage, cable_sps=cable, usb=usb, antennas=antennas)
    with Lab(nodes, preset, seed, realtime, channel, port, hardware=hardware) as lab:
        for one in faults:
            lab.inject(*one)
        with suppress(KeyboardInterrupt):
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.default_int_handler)
            print(*lab.uris, sep="\n", flush=True)
            lab.wait()
            raise RunFailed("The emulator stopped by itself. The lines above say why.")
        print(f"Streamed for {lab.clock.elapsed_s:.3f} s.", file=sys.stderr)
        for unit, kind, at_s in lab.pending_faults:
            print(f"The fault {unit}:{kind}@{at_s:g} was never reached.", file=sys.stderr)
        live = [str(unit) for unit, muted in enumerate(lab.muted(), 1) if not muted]
        print(f"Not muted: {', '.join(live)}." if live else "All units muted.", file=sys.stderr)
