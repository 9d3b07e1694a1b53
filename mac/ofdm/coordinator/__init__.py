"""The coordinator's end of the link: it decides what is sent, when, and at which rate."""
