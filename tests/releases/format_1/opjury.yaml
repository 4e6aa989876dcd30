format: 1
preset: quick
only_libraries: [demo]
only_operations: [tanh, exp, sqrt, log]
modes: [value, gradient]
sweeps: {signatures: 8, values: 512}
search: {cases: 16}
crashes: {sources: [catalog], cases: 200}
cache: cache
libraries:
  demo: {python: "@PYTHON@", adapter: demo_adapter.py, namespaces: [demo]}
