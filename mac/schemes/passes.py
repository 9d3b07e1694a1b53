"""To be deleted once its callers use `Scheme.schedule` and `Scheme.beamforms`."""

from mac.schemes.scheme import Scheme

UNICAST_SCHEMES = ("mr", "uncoded")
scheme_slots = Scheme.schedule
