"""Files on disk: whole writes, locks, what hcmr owns, part files and the report."""
