# README.md in this folder explains every key.
format: 1
preset: quick

# The releases are those of the XAMT paper. Keep versions in quotes.
libraries:
  torch:
    package: torch
    version: "2.12.0"
    requires: [numpy, expecttest]  # its test inputs import the second
    cuda: {}  # the same build
    namespaces:
      - torch
      - torch.special
      - torch.linalg
      - torch.fft
      - torch.nn.functional
      - torch.signal.windows
      - torch.Tensor
      - torch.nn
      - torch.distributions
    crash_namespaces:
      - torch.sparse
      - torch.masked
      - torch.nested
      - torch.nn.init
      - torch.nn.grad
      - torch.nn.utils.rnn
      - torch.ao.nn.quantized
      - torch.ao.nn.quantized.functional
    developer_modules: [torch._refs, torch._decomp.decompositions, torch._linalg_utils, torch._lowrank, torch.functional]
  tensorflow:
    package: tensorflow-cpu
    version: "2.21.0"
    cuda: {package: "tensorflow[and-cuda]"}
    # oneDNN is on or off by default depending on the processor, and changes which kernels run.
    environment: {TF_ENABLE_ONEDNN_OPTS: "0"}
    namespaces:
      - tensorflow.math
      - tensorflow.math.special
      - tensorflow.linalg
      - tensorflow.signal
      - tensorflow.nn
      - tensorflow.bitwise
      - tensorflow
      - tensorflow.experimental.numpy
      - tensorflow.image
      - tensorflow.Tensor
      - tensorflow.compat.v1.distributions
    crash_namespaces:
      - tensorflow.raw_ops
      - tensorflow.random
      - tensorflow.sparse
      - tensorflow.ragged
      - tensorflow.strings
      - tensorflow.sets
      - tensorflow.quantization
      - tensorflow.audio
      - tensorflow.io
      - tensorflow.debugging
      - tensorflow.lookup
      - tensorflow.RaggedTensor
      - tensorflow.TensorArray
      - tensorflow.SparseTensor
      - tensorflow.TensorShape
      - tensorflow.data.Dataset
      - tensorflow.random.Generator
      - tensorflow.random.experimental
      - tensorflow.experimental.numpy.random
      - tensorflow.compat.v1
      - tensorflow.compat.v1.nn
      - tensorflow.compat.v1.image
      - tensorflow.compat.v1.losses
    developer_modules:
      - tensorflow.python.ops
      - tensorflow.python.framework.constant_op
      - tensorflow.python.framework.tensor_util
      - tensorflow.python.keras.activations
      - tensorflow.python.keras.backend
      - tensorflow.python.keras.initializers
      - tensorflow.python.keras.layers
      - tensorflow.python.keras.losses
      - tensorflow.python.keras.metrics
  keras:
    package: keras
    version: "3.14.1"
    requires: [tensorflow-cpu==2.21.0, scipy]
    cuda: {requires: ["tensorflow[and-cuda]==2.21.0", scipy]}
    environment: {KERAS_BACKEND: tensorflow, TF_ENABLE_ONEDNN_OPTS: "0"}
    built_on: tensorflow
    namespaces: &keras_namespaces
      - keras.ops
      - keras.ops.numpy
      - keras.ops.nn
      - keras.ops.linalg
      - keras.ops.image
      - keras.activations
      - keras.losses
      - keras.metrics
      - keras.layers
    crash_namespaces: &keras_crash_namespaces [keras.random, keras.initializers, keras.regularizers, keras.constraints]
    developer_modules: [keras.src.backend.tensorflow]
  jax:
    package: jax
    version: "0.10.1"
    requires: [absl-py, optax]  # its test inputs import the first, and the second has its optimizers
    cuda: {package: "jax[cuda13]"}
    max_signatures: 12
    namespaces:
      - jax.numpy
      - jax.numpy.linalg
      - jax.numpy.fft
      - jax.nn
      - jax.scipy.special
      - jax.scipy.linalg
      - jax.scipy.fft
      - jax.scipy.signal
      - jax.lax
      - jax.lax.linalg
      - jax.ops
      - jax.image
      - jax.scipy.stats
      - jax.scipy.stats.*
      - jax.scipy.ndimage
      - jax.scipy.integrate
      - jax.Array
    crash_namespaces: [jax.random]
    developer_modules: [jax._src.lax]
  paddle:
    package: paddlepaddle
    version: "3.3.1"
    requires: [setuptools]
    namespaces:
      - paddle
      - paddle.linalg
      - paddle.fft
      - paddle.signal
      - paddle.nn.functional
      - paddle.nn
      - paddle.geometric
      - paddle.audio.functional
      - paddle.vision.ops
      - paddle.vision.transforms
      - paddle.Tensor
      - paddle.distribution
    crash_namespaces: [paddle.sparse, paddle.incubate, paddle.incubate.nn.functional, paddle.metric, paddle.text]
    developer_modules: [paddle.tensor, paddle.nn.functional]
  mindspore:
    package: mindspore
    version: "2.9.0"
    namespaces:
      - mindspore.ops
      - mindspore.mint
      - mindspore.mint.special
      - mindspore.mint.linalg
      - mindspore.mint.nn.functional
      - mindspore.numpy
      - mindspore.numpy.fft
      - mindspore.scipy.linalg
      - mindspore.scipy.fft
      - mindspore.Tensor
      - mindspore.nn
      - mindspore.mint.nn
      - mindspore.nn.probability.distribution
      - mindspore.nn.probability.bijector
    developer_modules: [mindspore.ops.operations, mindspore.ops.function]
  chainer:
    package: chainer
    version: "7.8.1"
    # Its last release predates NumPy 1.24, and needs pkg_resources both to build and to import.
    requires: ["numpy<1.24", scipy, "setuptools<70"]
    build_constraints: ["setuptools<70"]
    namespaces: [chainer.functions, chainer.links, chainer.distributions]
    developer_modules: [chainer.utils.conv, chainer.utils.conv_nd]

  # These are tested only when `only_libraries` names them.
  keras_jax:
    opt_in: true
    module: keras
    package: keras
    version: "3.14.1"
    requires: [jax==0.10.1]
    environment: {KERAS_BACKEND: jax}
    built_on: jax
    max_signatures: 12
    namespaces: *keras_namespaces
    crash_namespaces: *keras_crash_namespaces
    developer_modules: [keras.src.backend.jax]
  keras_torch:
    opt_in: true
    module: keras
    package: keras
    version: "3.14.1"
    requires: [torch==2.12.0, scipy]
    environment: {KERAS_BACKEND: torch}
    built_on: torch
    namespaces: *keras_namespaces
    crash_namespaces: *keras_crash_namespaces
    developer_modules: [keras.src.backend.torch]
  mlx:
    opt_in: true
    package: mlx[cpu]
    version: "0.32.5"
    requires: [numpy]
    namespaces:
      - mlx.core
      - mlx.core.linalg
      - mlx.core.fft
      - mlx.core.fast
      - mlx.nn
      - mlx.nn.losses
      - mlx.core.array
    crash_namespaces: [mlx.core.random, mlx.nn.init]
