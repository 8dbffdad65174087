"""From chains to tidy tables, in pandas."""
