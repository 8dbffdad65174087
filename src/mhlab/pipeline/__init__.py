"""What the Snakemake workflow needs from the package: its plan, its folder and its jobs."""
