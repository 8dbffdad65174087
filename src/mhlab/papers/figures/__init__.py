"""The papers' figures, and ours about them."""
