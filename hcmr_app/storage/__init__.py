"""What a run keeps on disk: results, checkpoints and the report."""
