"""What the coordinator and the nodes say to each other. Every byte is charged to airtime.

Times are in symbols on the lead node's clock.
"""

from msgspec import Struct

from mac.slots import Slot

STEPS_PER_DB = 2
STEPS_PER_DEGREE = 4
NOT_MEASURED = -1


class Message(Struct, frozen=True, array_like=True, omit_defaults=True):
    pass


class Burst(Message, frozen=True):
    """The next stretch of a slot. `slot` comes with its first burst only."""

    data_symbols: int
    mcs: bytes  # [stream], places in MCS_TABLE
    sizes: tuple[int, ...]  # [stream], bytes
    slot: Slot | None = None


class Acknowledgement(Message, frozen=True):
    """One listener's result for one burst."""

    sinr: int = 0  # the mean over carriers, in steps of a dB
    drift_db: int = -30  # the channel's change since sounding, over the noise
    phase_error: int = NOT_MEASURED  # rms between two senders, in steps of a degree
    lost: bytes = b""  # a bit for each block, first block highest; trailing zeros left out


class Report(Message, frozen=True):
    """What a node has to say after collecting. One with nothing to say sends nothing."""

    acknowledgements: tuple[Acknowledgement, ...] = ()
    late_at: int | None = None  # its clock, if it could not queue this round in time
    samples_lost: bool = False


class Lock(Message, frozen=True):
    hears_lead: bool
    now: int


class Feedback(Message, frozen=True):
    channels: dict[int, bytes]  # by sender
    offset_hz: int = 0
    beacon_error: int = NOT_MEASURED  # of its last prediction, in steps of a degree
