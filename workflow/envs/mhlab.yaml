# The jobs' environment under --use-conda: mhlab's dependencies, as requirements.lock pins them.
# mhlab itself is not installed here. Snakemake lets each script import it from where it found it.
channels:
  - conda-forge
dependencies:
  - python=3.13 # It can read the params that Snakemake pickles on any supported Python.
  - pip
  - pip:
      - arviz-stats==0.8.0
      - chardet==7.8.0
      - filelock==4.7.0
      - h5netcdf==1.9.0
      - h5py==3.16.0
      - jinja2==3.1.6
      - jsonschema==4.26.0
      - latex2mathml==3.81.1
      - llvmlite==0.50.0
      - markdown-it-py==4.4.0
      - matplotlib==3.11.2
      - mdit-py-plugins==0.8.0
      - numba==0.68.1
      - numpy==2.4.6
      - pandas==3.1.2
      - platformdirs==4.16.0
      - psutil==7.2.2
      - pygments==2.21.1
      - python-calamine==0.12.0
      - ruamel-yaml==0.19.1
      - scipy==1.17.1
      - snakemake==9.27.2
      - tabulate==0.10.0
      - threadpoolctl==3.8.0
      - tqdm==4.70.2
      - xarray==2026.9.0
