"""Slots: schedules, synchronisation, rate choice, retransmission and the wired link."""
