# snakemake --profile profiles/slurm, or mhlab run --slurm
executor: slurm
jobs: 100
latency-wait: 60
retries: 1
