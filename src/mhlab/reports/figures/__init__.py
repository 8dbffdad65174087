"""One style, and the panels that every study shares."""
