"""Real posteriors: their models, their reference values, and where their data come from."""
