"""Edge lists, by the rules of docs/inputs.md. What the rules leave in doubt is refused."""
