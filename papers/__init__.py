"""The replications: a folder for each paper, and the code that they share."""
