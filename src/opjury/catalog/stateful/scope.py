"""Where each library keeps what has state or draws at random, so that what no record describes can be listed."""

from opjury.oracles.rules import matches

_DRAWING = (
    r"bernoulli|multinomial|^shuffle|rrelu|gumbel|^(log_|standard_)?normal_?$|^uniform_?$|^poisson$"
    r"|^binomial|^standard_|^gaussian(noise)?$|^(exponential|geometric|cauchy)_$|zoneout|candidate_sampler"
)
_RANDOM = f"(?i)rand|dropout|{_DRAWING}"
_NORMALISATION = r"Batch(Re)?[nN]orm|InstanceNorm"
_CLASSES = "^[A-Z]"
# By library: each namespace, with a pattern of the names in it that belong to the target.
NAMESPACES = {
    "torch": {
        "torch.optim": _CLASSES,
        "torch.optim.lr_scheduler": _CLASSES,
        "torch.optim.swa_utils": "^[A-Z]|update_bn",
        "torch.nn.utils": "^clip",
        "torch.nn.init": "(normal|uniform|orthogonal|sparse)_$",
        "torch.distributions": _CLASSES,
        "torch.utils.data": "Random|random",
        "torch": _RANDOM,
        "torch.nn.functional": _RANDOM,
        "torch.nn": f"{_RANDOM}|{_NORMALISATION}",
    },
    "tensorflow": {
        "tensorflow.compat.v1.train": "Optimizer$|decay",
        "tensorflow.compat.v1.distributions": _CLASSES,
        "tensorflow.compat.v1.initializers": "normal|uniform|orthogonal|variance",
        "tensorflow.random": "",
        "tensorflow.random.experimental": "shuffle",
        "tensorflow.experimental.numpy.random": "",
        "tensorflow.image": "random",
    },
    "keras": {
        "keras.optimizers": _CLASSES,
        "keras.optimizers.schedules": _CLASSES,
        "keras.metrics": _CLASSES,
        "keras.random": "^[a-z]",
        "keras.initializers": "Normal|Uniform|Orthogonal|Variance",
        "keras.layers": f"{_RANDOM}|{_NORMALISATION}",
    },
    "jax": {
        "optax": r"^(ada|lamb|lars|lbfgs|lion|n?adam|no|optimistic|polyak|r[amp]|sgd$|sign|sm3|yogi|fromage|ams)"
        "|clip|ema$",
        "optax.schedules": "_(schedules?|decay)$",
        "jax.example_libraries.optimizers": "^(ada|clip|mom|nest|rms|sgd|sm3)|decay|constant",
        "jax.random": "^[a-z]",
        "jax.nn.initializers": "normal|uniform|orthogonal|variance",
    },
    "paddle": {
        "paddle.optimizer": _CLASSES,
        "paddle.optimizer.lr": "(Decay|LR|Restarts|Warmup|Plateau)$",
        "paddle.incubate.optimizer": _CLASSES,
        "paddle.amp": "Scaler",
        "paddle.metric": _CLASSES,
        "paddle.nn.initializer": "(Normal|Uniform|Orthogonal)$",
        "paddle.distribution": _CLASSES,
        "paddle": _RANDOM,
        "paddle.nn.functional": _RANDOM,
        "paddle.nn": f"{_RANDOM}|{_NORMALISATION}|^ClipGrad",
    },
    "mindspore": {
        "mindspore.nn": "^(Ada[dgmM]|ASGD|SGD|Momentum|RMSP|Rprop|FTRL|Lamb|LARS|Lazy|Prox|thor|Dropout)"
        f"|LR$|_lr$|{_NORMALISATION}",
        "mindspore.experimental.optim": _CLASSES,
        "mindspore.experimental.optim.lr_scheduler": "LR|Restarts",
        "mindspore.mint.optim": _CLASSES,
        "mindspore.train.metrics": _CLASSES,
        "mindspore.common.initializer": "Normal|Uniform|Orthogonal|Variance|Sparse",
        "mindspore.nn.probability.distribution": _CLASSES,
        "mindspore.ops": f"^rand|^dropout|{_DRAWING}|^gamma$",  # its functions, and not their classes
        "mindspore.mint": _RANDOM,
    },
    "chainer": {
        "chainer.optimizers": _CLASSES,
        "chainer.optimizer_hooks": _CLASSES,
        "chainer.training.extensions": "Shift",
        "chainer.initializers": "Normal|Uniform|Orthogonal",
        "chainer.distributions": _CLASSES,
        "chainer.functions": _RANDOM,
        "chainer.links": _NORMALISATION,
    },
    "mlx": {
        "mlx.optimizers": "^[A-Z]|decay|schedule|clip",
        "mlx.core.random": "",
        "mlx.nn.init": "normal|uniform|sparse",
    },
}
# Shell-style patterns, each with why its APIs are not tested. The first that matches counts.
_REASONS = {
    "*Transform *.Optimizer *.LRScheduler *.LearningRateSchedule *.Metric *.Distribution *.ExponentialFamily *_nll "
    "*.RegisterKL *.ReparameterizationType *.Algorithm *.Generator *.MeanMetricWrapper *.Tensor *.Module": "",
    "*seed *[kK]ey *key_* *.split *.fold_in *.clone *_generator *rng_state": "",
    "*LBFGS *.lbfgs *.polyak_sgd": "it takes a loss function, and not gradients",
    "*Sync* *Distributed* *Pipeline* *Offload": "it is for several devices",
    "*Recompute* *GradientMerge* *.thor": "it needs a whole network, or a static graph",
    "*.Independent *.TransformedDistribution": "it only wraps other distributions",
    "*.image.* keras.layers.Rand*": "it transforms images at random, by no law that a record has",
    "paddle.amp.*": "it is turned off on the CPU",
    "*noisy* *Noise": "it adds noise to its steps",
    "torch.*dropout torch.*dropout_ torch.*rrelu* *.clip_grad_norm *_constant_decay": "it repeats a tested API",
    "torch.nn.Lazy*": "it becomes a layer that is tested",
}


def why_untested(api: str) -> str:
    """Say why no record has an API. It is empty for a base class or a helper, which is none of the target's."""
    matching = (reason for patterns, reason in _REASONS.items() if matches(patterns, (api,)))
    return next(matching, "no record describes it")
