# Every library and every stage, on a core set of operations.
only_operations:
  [add, exp, log, tanh, isclose, erfinv, i0, sum, max, logsumexp, cumsum, sort, reshape, concatenate, toeplitz,
   matmul, inv, svd, fft, relu, sigmoid, softmax, conv2d, max_pool2d, layer_norm, mse_loss,
   adagrad, cosine_schedule, precision_recall_metric, random_exponential, random_category, dropout]
sweeps: {signatures: 16, values: 8192}
search: {cases: 192}
gradients: {signatures: 3, by_library: {jax: 2, keras_jax: 2}}
compiled: {signatures: 1, by_library: {torch: 3, tensorflow: 3, keras_torch: 3}}
crashes: {sources: [catalog, examples, schemas], cases: 4000, cases_by_library: {jax: 200, keras_jax: 200}}
programs: {cases: 16, cases_by_library: {tensorflow: 32}}
stateful: {sequences: 24, samplings: 8}
