"""The paper's wired equivalent: a random linear network over GF(256)."""
