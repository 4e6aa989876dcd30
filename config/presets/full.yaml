# Every operation in the catalog.
sweeps: {signatures: 24, values: 8192, parts: 2}
search: {cases: 96, parts: 1}
crashes:
  cases: 150000
  cases_by_library: {torch: 400000, tensorflow: 250000, mindspore: 120000, keras: 40000, chainer: 20000, jax: 3000}
  parts: 2
