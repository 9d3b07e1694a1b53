"""The medium that is computed in this process."""
