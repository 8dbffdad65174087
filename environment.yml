# micromamba create -f environment.yml && micromamba run -n mhlab snakemake --cores 4
name: mhlab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip: # Snakemake is not on conda-forge, and the lock file keeps the tables identical.
      - -r requirements.lock
      - -e .
