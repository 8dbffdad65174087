"""The accept/reject loop, and what drives it."""
