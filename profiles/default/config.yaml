# Snakemake reads this file by itself on every run.
scheduler: greedy # The default solver takes longer than most of these jobs.
rerun-incomplete: true
nolock: true # mhlab locks the results folder itself, in a way that a kill cannot leave behind.
