# Every operation in the catalog, and every callable that has a seed.
sweeps: {signatures: 18, values: 8192}
search: {cases: 16}
self_checks: true
gradients: {signatures: 5, by_library: {jax: 2, keras: 3, tensorflow: 4, mindspore: 3, keras_jax: 2, keras_torch: 3}}
compiled: {signatures: 1, by_library: {torch: 6, tensorflow: 4, keras: 3, keras_torch: 3}}
crashes:
  cases: 80000
  cases_by_library: {torch: 650000, tensorflow: 400000, keras: 20000, chainer: 10000, jax: 4000,
    keras_jax: 4000, keras_torch: 20000}
programs:
  cases: 64
  cases_by_library: {torch: 440, tensorflow: 560, jax: 240, paddle: 240}
