"""From users' files to records, and from records to chunks."""
