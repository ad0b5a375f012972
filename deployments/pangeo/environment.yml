# From the root of a clone: conda env create --file deployments/pangeo/environment.yml
name: riemdask
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - pip:
      - dask-gateway>=2026.3
      - ipykernel
      - ../..[s3]
