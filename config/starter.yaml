# What `opjury run` does in this folder. Every key is optional, and paths start from the working directory.
format: 1

# quick: 26 core operations, in minutes. full: everything, in over an hour on two cores. paper: the papers' settings.
preset: quick

# only_libraries: [torch, jax]         # of torch, tensorflow, keras, jax, paddle, mindspore and chainer;
#                                      # keras_jax, keras_torch and mlx are tested only if they are named here
# only_operations: [erfinv, linalg]    # in place of the preset's; `opjury list` shows the choices
# minutes: 5                           # stop after this long; what has changed since the baseline comes first
# modes: [value, gradient, compiled]
# seed: 0                              # the same seed gives the same findings

# results: results
# known: known-findings.yaml           # what `opjury gate` lets pass; `opjury accept` writes it
# cache: ~/.cache/opjury               # the libraries' environments
# device: cpu                          # or cuda
# runtime: venv                        # or docker, apptainer

# A library that is not listed is tested at the release of the XAMT paper. Give each at most one line.
libraries:
  # torch: {version: "2.13.0"}                            # another release
  # torch: {wheel: dist/torch-*.whl}                      # your own wheel
  # torch: {python: ~/pytorch/.venv/bin/python}           # an interpreter that has it
  # torch: {version: "2.13.0rc1", index: "https://example.org/simple"}
  # torch_next: {like: torch, wheel: dist/torch-*.whl}    # a second version, beside the first
  # mine: {package: mine, version: "1.0", adapter: mine_adapter.py, namespaces: [mine]}
