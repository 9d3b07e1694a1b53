"""Settings of the links. docs/air.md explains each one."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta, Struct

from phy.coding.mcs import mcs_named
from phy.errors import BadInput

if TYPE_CHECKING:
    from phy.ofdm.waveform import Waveform

type BitRate = Annotated[float, Meta(ge=1, le=1e15)]
type Delay = Annotated[float, Meta(ge=0, le=1)]


class LinkSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    control_rate_bps: BitRate = 24e6
    control_round_trip_s: Delay = 200e-6
    control_overhead_s: Delay = 36e-6
    wired_rate_bps: BitRate = 100e6
    max_attempts: Annotated[int, Meta(ge=1, le=100)] = 12
    fft_size: int | None = None  # these four follow from measurement, unless given
    prefix_samples: int | None = None
    pilot_spacing: Literal[14, 28, 56] | None = None
    round_samples: Annotated[int, Meta(ge=4_000, le=1_000_000)] | None = None
    feedback_bits: Annotated[int, Meta(ge=2, le=16)] = 8
    feedback_delay_s: Delay = 0.0
    rate_margin_db: Annotated[float, Meta(ge=-10, le=30)] = 0.0
    mcs: str | None = None
    top_mcs: str | None = None
    power: Literal["per-node", "total"] = "per-node"
    precoder: Any = "zf"  # a built-in name or a Plugin, like `estimator`
    estimator: Any = "wiener"

    def __post_init__(self) -> None:
        fixed, top = (
            None if name is None else mcs_named(name) for name in (self.mcs, self.top_mcs)
        )
        if (
            fixed
            and top
            and fixed.bits_per_symbol * fixed.code_rate > top.bits_per_symbol * top.code_rate
        ):
            raise BadInput(
                f"link.mcs = {self.mcs} is faster than link.top_mcs = {self.top_mcs}: keep one"
            )

    def control_s(self, byte_count: float, message_count: float = 0) -> float:
        """Give the airtime of control messages that have so many bytes in all."""
        return 8 * byte_count / self.control_rate_bps + message_count * self.control_overhead_s

    def frame_waveform(self) -> Waveform:
        """Give the waveform for where nothing is measured: 802.11's, but for what is given."""
        from phy.ofdm.waveform import Waveform

        prefix = 16 if self.prefix_samples is None else self.prefix_samples
        least = min(max(64, 1 << (2 * prefix - 1).bit_length()), 1024)
        return Waveform(least if self.fft_size is None else self.fft_size, prefix)
