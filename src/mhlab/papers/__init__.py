"""All that is particular to the two papers: their claims, figures and report."""
