"""What lets a run stop and go on: its identity, checkpoints, accounts and results."""
