# NumPy's Generator, as a control for the sampler check. docs/stateful.md has the command.
preset: full
only_libraries: [numpy]
libraries:
  numpy:
    package: numpy
    version: "2.4.6"
    adapter: src/opjury/worker/user_code/numpy_adapter.py
    namespaces: [numpy.linalg]
