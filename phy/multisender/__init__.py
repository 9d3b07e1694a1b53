"""Several nodes on the air at once: one shared clock, precoding and cancellation."""
