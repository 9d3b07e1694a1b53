"""Jobs, placement, planning, experiments and the command line."""
