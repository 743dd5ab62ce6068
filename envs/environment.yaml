# From the top of the checkout:  conda env create -f envs/environment.yaml
# Snakemake is not on conda-forge, so conda gives Python and pip gives the rest.
name: endostride
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable ..[transformers]
