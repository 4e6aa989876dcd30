# Every operation in the catalog, and every callable that has a seed.
sweeps: {signatures: 24, values: 8192, parts: 2}
search: {cases: 96, parts: 1}
gradients: {signatures: 6, by_library: {jax: 2, keras: 4}}
compiled: {signatures: 1, by_library: {torch: 2, tensorflow: 2}}
crashes:
  cases: 220000
  cases_by_library: {torch: 650000, tensorflow: 400000, keras: 50000, chainer: 20000, jax: 5000}
  parts: 2
