from phy.modem.warm_up import warm_up as rehearse  # noqa: F401
