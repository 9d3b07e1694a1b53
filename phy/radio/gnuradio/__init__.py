"""The channel as a GNU Radio flowgraph, in a process of its own."""
