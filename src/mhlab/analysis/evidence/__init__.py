"""The marginal likelihood, and the prior's draws and mass that it needs."""
