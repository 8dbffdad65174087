"""The papers' claims, each with the rule that judges it."""
