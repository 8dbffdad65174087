"""Parameters, data and the user's functions, joined into one target."""
