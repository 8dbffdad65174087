"""Records what a function computes, by calling it on symbols."""
