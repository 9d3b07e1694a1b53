"""Settings of the links."""

from typing import Annotated

from msgspec import Meta, Struct

BitRate = Annotated[float, Meta(ge=1, le=1e15)]


class LinkSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    control_rate_bps: BitRate = 24e6
    wired_rate_bps: BitRate = 100e6
    max_attempts: Annotated[int, Meta(ge=1, le=100)] = 12
    fft_size: int = 64
    prefix_samples: int = 16
    round_samples: Annotated[int, Meta(ge=4_000, le=1_000_000)] = 28_000
    feedback_bits: Annotated[int, Meta(ge=2, le=16)] = 8
    feedback_delay_s: Annotated[float, Meta(ge=0, le=1)] = 0.0
    rate_margin_db: Annotated[float, Meta(ge=-10, le=30)] = 0.0

    def control_s(self, byte_count: int) -> float:
        """Give the airtime charged for so many bytes of control messages."""
        return 8 * byte_count / self.control_rate_bps
