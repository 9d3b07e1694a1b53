"""Who maps what, and what that costs, worked out exactly and without sending anything."""
