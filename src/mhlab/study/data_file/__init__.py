"""From the bytes of a data file to a typed table."""
