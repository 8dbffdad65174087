"""A study: a model, data, proposal variants, starts and seeds, as files."""
