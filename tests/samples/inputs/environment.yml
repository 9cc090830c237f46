name: training
channels:
  - apple
  - conda-forge
dependencies:
  - python=3.10
  - apple::tensorflow-deps=2.9.0
  - numpy=1.23
  - matplotlib-base>=3.5,<4
  - hdf5
  - pip
  - pip:
      - tensorflow-macos==2.9.0
      - tqdm
