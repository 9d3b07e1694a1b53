"""Sort the lines of Python's own library by radio, and print each scheme's goodput and gains."""

import sysconfig
from pathlib import Path

import hcmr_app

SCHEMES = {
    "uncoded": "one listener at a time",
    "zf": "zero-forcing, no coding",
    "hcmr": "the paper's scheme",
    "nullfree": "coding, no zero-forcing",
    "adaptive": "either, from measurement",
}
ROOMS = {"indoor": "a still room", "office": "standard echoes, movement and distortion"}

if __name__ == "__main__":
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    megabytes = sum(file.stat().st_size for file in files) / 1e6
    print(f"Sorting {megabytes:.1f} MB on 7 nodes, over simulated channels at 30 dB, on one seed.")
    for preset, room in ROOMS.items():
        print(f"\n{preset}: {room}")
        print(f"  {'':35} bits a sample  over uncoded  over zf", flush=True)
        runs = {name: hcmr_app.run("sort", files, scheme=name, preset=preset) for name in SCHEMES}
        airtime_s = {name: result.report["airtime_s"] for name, result in runs.items()}
        for name, idea in SCHEMES.items():
            goodput = runs[name].report["bits_per_sample"]
            gains = [airtime_s[baseline] / airtime_s[name] for baseline in ("uncoded", "zf")]
            print(f"  {name:9} {idea:25} {goodput:13.1f} {gains[0]:13.2f} {gains[1]:8.2f}")
    print(
        "\nA gain is a ratio of airtimes. In theory coding is worth 4 over uncoded here, but only"
    )
    print("4/3 over zf. A slot with several senders radiates several nodes' power.")
