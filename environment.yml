# The tested versions. Binder and conda read this file as it is, and ./run derives
# pip's requirements from it, so keep to one "name=version" or "name==version" a line.
name: slow-or-wrong
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch-cpu=2.13.0
  - numpy=2.4
  - scipy=1.17
  - matplotlib-base=3.11
  - tqdm=4
  - jupyterlab=4.6
  - ipywidgets=8.1
  - ipykernel=7.4
  - jupyter-book=1.0.4
  - nbval=0.11
  - pytest=9.1
  - pytest-xdist=3.8
  - hypothesis=6
  - filelock=4
  - ruff=0.16.9
  - mypy=1.20
  - pip
  - pip:
      # conda-forge's jaxlib would hold torch back at 2.10.
      - jax==0.10.2
      - optax==0.2.9
      - playwright==1.64.1
      - sphinx-mathjax-offline==0.0.2
      - -e .
