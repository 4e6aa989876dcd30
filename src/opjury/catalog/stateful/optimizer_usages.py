"""How each library's optimizers are built, stepped, saved and compiled. `Usage` explains the templates."""

from opjury.catalog.stateful.steps import COMPILED, HALF_AND_COMPLEX, MISSING, SPARSE, Usage, spelt, trait
from opjury.oracles.dtypes import FLOATS

RESUMED = "after saving and loading"
PARAMETERS = "result.append([array(p) for p in params])"

COUPLED = trait("Weight decay is added to the gradient.", about="wd")
DECOUPLED = trait("Weight decay shrinks the parameter, times the rate.", decoupled=True, about="wd")
_SKIPS = trait(
    "A parameter without a gradient is skipped, and so is its count of steps.", missing="skipped", about=MISSING
)
_COUNTS = trait(
    "A parameter without a gradient is skipped, but all share one count of steps.", missing="counted", about=MISSING
)


def set_gradients(gradient: str = "g") -> str:
    return f"for p, g in zip(params, feed):\n    p.grad = {gradient}\n"


def _torch_step(gradient: str = "g", call: str = "optimizer.step()") -> str:
    return f"{set_gradients(gradient)}{call}\n{PARAMETERS}"


def _torch_sparse(rows: str) -> dict[str, str]:
    """Give the templates for a sparse gradient that lists each of some rows twice, as an embedding's may."""
    start = f"def sparse(g):\n    rows = {rows}.repeat(2)\n"
    start += "    return torch.sparse_coo_tensor(rows[None], g[rows] / 2, g.shape, check_invariants=True)\n"
    return {"start": start + TORCH_START, "step": _torch_step("g if g is None else sparse(g)")}


def _torch_compiled(options: str) -> dict[str, str]:
    make = f"optimizer = $built\ntorch.compiler.reset()\ncompiled = torch.compile(optimizer.step{options})"
    return {"make": make, "step": _torch_step(call="compiled()")}


TORCH_START = "params = [torch.nn.Parameter(p) for p in $tensors]"
_TRANSPOSED = TORCH_START.replace("(p)", "(p.t().contiguous().t())")
TORCH = Usage(
    start=TORCH_START,
    construct="$api(params, $options)",
    grouped="$api([dict(params=params[:1], $group), dict(params=params[1:])], $options)",
    make="optimizer = $built",
    step=_torch_step(),
    dtypes=HALF_AND_COMPLEX,
    traits=(_SKIPS,),
    interruptions={RESUMED: "saved = copy.deepcopy(optimizer.state_dict())\n$make\noptimizer.load_state_dict(saved)"},
    manners={
        "with transposed parameters and contiguous gradients": {"start": _TRANSPOSED},
        "with transposed parameters and gradients": {
            "start": _TRANSPOSED,
            "step": _torch_step("g if g is None else g.t().contiguous().t()"),
        },
        "with a tensor as the rate": {
            "make": "optimizer = $built\nfor group in optimizer.param_groups:\n"
            '    group["lr"] = torch.tensor(group["lr"])'
        },
        "with a group added later": {
            "construct": "$api(params[:1], $options)",
            "grouped": "$api([dict(params=params[:1], $group)], $options)",
            "make": "optimizer = $built\noptimizer.add_param_group(dict(params=params[1:]))",
        },
        COMPILED: _torch_compiled(', backend="aot_eager"'),
    },
    compiled_one_in=64,  # one takes as long as all the others together
)
# Inductor takes several times as long again, and the `programs` target tests it.
TORCH_ON_INDUCTOR = TORCH.but(manners={**TORCH.manners, COMPILED: _torch_compiled("")})
TORCH_DENSE_OR_SPARSE = TORCH.but(
    manners={**TORCH.manners, SPARSE: _torch_sparse("g.reshape(len(g), -1).any(1).nonzero()[:, 0]")}
)
TORCH_SPARSE = TORCH.but(
    manners={}, dtypes=FLOATS, traits=(_SKIPS, trait(matrices=True)), **_torch_sparse("torch.arange(len(g))")
)

_SLICES = """\
def sparse(g):  # each row that is not zero is listed twice, as in an embedding's gradient
    rows = np.flatnonzero(array(g).reshape(len(g), -1).any(1)).repeat(2)
    return tensorflow.IndexedSlices(tensorflow.gather(g, rows) / 2, tensorflow.constant(rows), tensorflow.shape(g))
"""
_APPLY = "optimizer.apply_gradients(zip({}, params))\n" + PARAMETERS


def _on_tensorflow(start: str) -> dict[str, dict[str, str]]:
    compiling = (
        "@tensorflow.function(jit_compile=True)\ndef compiled(feed):\n    optimizer.apply_gradients(zip(feed, params))"
    )
    return {
        SPARSE: {
            "imports": "import tensorflow",
            "start": _SLICES + start,
            "step": _APPLY.format("[g if g is None else sparse(g) for g in feed]"),
        },
        COMPILED: {
            "imports": "import tensorflow",
            "make": f"optimizer = $built\n{compiling}",
            "step": f"compiled(feed)\n{PARAMETERS}",
        },
    }


TENSORFLOW_START = "params = [tensorflow.Variable(p) for p in $tensors]"
TENSORFLOW = Usage(
    start=TENSORFLOW_START,
    make="optimizer = $built",
    step=_APPLY.format("feed"),
    dtypes=FLOATS,
    traits=(_COUNTS,),
    manners={COMPILED: _on_tensorflow(TENSORFLOW_START)[COMPILED]},
    cost=2,
)
# The others skip the rows that a sparse gradient lacks, and say so.
TENSORFLOW_DENSE_OR_SPARSE = TENSORFLOW.but(manners=_on_tensorflow(TENSORFLOW_START))

KERAS_START = 'params = [keras.Variable(p, dtype="$dtype") for p in $tensors]'
KERAS_RESUME = """\
saved = {}
optimizer.save_own_variables(saved)
optimizer = type(optimizer).from_config(optimizer.get_config())
optimizer.build(params)
optimizer.load_own_variables(saved)"""
KERAS = Usage(
    start=KERAS_START,
    make="optimizer = $built",
    step=_APPLY.format("feed"),
    dtypes=FLOATS,
    traits=(_COUNTS, DECOUPLED),
    shared={
        "lr learning_rate": (
            0.25,
            spelt("keras.optimizers.schedules.ExponentialDecay(0.5, 1, 0.5)", lr=0.5, halving=True),
        ),
        "wd weight_decay": (0.25,),
        "clipvalue": (0.5,),
        "clipnorm": (1.5,),
        "global_clipnorm": (1.5,),
        "use_ema": (True,),
        "ema_momentum": (0.5,),
        "overwrite ema_overwrite_frequency": (2,),
        "loss_scale loss_scale_factor": (4.0,),
        "accumulate gradient_accumulation_steps": (2,),
    },
    interruptions={RESUMED: KERAS_RESUME},
    manners={name: each | {"only": "keras"} for name, each in _on_tensorflow(KERAS_START).items()},
    cost=2,
    compiled_one_in=18,
)

OPTAX_STEP = (
    f"updates, state = update(feed, state, params)\nparams = optax.apply_updates(params, updates)\n{PARAMETERS}"
)
_OPTAX_MAKE = "optimizer = $built\nstate, update = optimizer.init(params), "
OPTAX = Usage(
    imports="import optax",
    start="params = $tensors",
    make=_OPTAX_MAKE + "optimizer.update",
    step=OPTAX_STEP,
    dtypes=("float32", "bfloat16"),  # JAX compiles for each
    shared={"lr learning_rate": (0.25, spelt("optax.exponential_decay(0.5, 1, 0.5)", lr=0.5, halving=True))},
    manners={
        COMPILED: {"make": _OPTAX_MAKE + "jax.jit(optimizer.update)"},
        "under inject_hyperparams": {"construct": "optax.inject_hyperparams($api)($options)"},
    },
    cost=2,
    compiled_one_in=18,
)
JAX = Usage(
    imports="import jax.example_libraries.optimizers",
    make="init, update, get_params = $built\nstate = init($tensors)",
    step=f"state = update(step, feed, state)\nparams = get_params(state)\n{PARAMETERS}",
    cost=4,
)

PADDLE_START = "params = [paddle.base.framework.EagerParamBase.from_tensor(p) for p in $tensors]"
# Paddle finds saved state by generated names, which start afresh in a new process, and under this guard.
_PADDLE_STEP = """\
for p, g in zip(params, feed):
    p.clear_gradient(False)
    if g is not None:
        p.grad = g
with paddle.utils.unique_name.guard():
    optimizer.step()
"""
PADDLE = Usage(
    start=PADDLE_START,
    construct="$api(parameters=params, $options)",
    grouped="$api(parameters=[dict(params=params[:1], $group), dict(params=params[1:])], $options)",
    group_keys={name: name for name in "learning_rate weight_decay beta1 beta2 epsilon momentum rho".split()},  # noqa: SIM905
    make="optimizer = $built",
    step=_PADDLE_STEP + PARAMETERS,
    dtypes=("float32", "float64"),  # its kernels for half precision are for the GPU
    traits=(_SKIPS, trait("A group's rate multiplies the optimizer's.", group_scales_rate=True, about="groups")),
    shared={
        "clip grad_clip": (
            spelt("paddle.nn.ClipGradByValue(0.5)", clipvalue=0.5),
            spelt("paddle.nn.ClipGradByNorm(1.5)", clipnorm=1.5),
            spelt("paddle.nn.ClipGradByGlobalNorm(1.5)", global_clipnorm=1.5),
        )
    },
    interruptions={
        RESUMED: "saved = {name: each.clone() if paddle.is_tensor(each) else each "
        "for name, each in optimizer.state_dict().items()}\n$make\noptimizer.set_state_dict(saved)"
    },
)

_MINDSPORE_RESUME = """\
saved = {name: mindspore.Parameter(each.copy(), name) for name, each in optimizer.parameters_dict().items()}
$make
mindspore.load_param_into_net(optimizer, saved)"""
MINDSPORE_LIKE_TORCH = Usage(
    imports="import mindspore.experimental.optim",
    start='params = [mindspore.Parameter(p, f"p{i}") for i, p in enumerate($tensors)]',
    construct=TORCH.construct,
    grouped=TORCH.grouped,
    make="optimizer = $built",
    step=f"optimizer(tuple(feed))\n{PARAMETERS}",
    dtypes=("float32", "float16"),
    traits=(trait(refuses_scalars=True),),  # and empty parameters
    interruptions={RESUMED: _MINDSPORE_RESUME},
    cost=6,
)
MINDSPORE = MINDSPORE_LIKE_TORCH.but(
    imports="",
    group_keys={"learning_rate": "lr", "weight_decay": "weight_decay"},
    shared={
        "lr learning_rate": (0.25, spelt("[0.5**i for i in range(1, 9)]", lr=0.5, halving=True)),
        "loss_scale": (4.0,),
    },
)

CHAINER_START = (
    "link = chainer.Link()\nwith link.init_scope():\n    params = [chainer.Parameter(p) for p in $tensors]\n"
)
CHAINER_START += '    for i, p in enumerate(params):\n        setattr(link, f"p{i}", p)'
CHAINER_RESUME = """\
saved = chainer.serializers.DictionarySerializer()
saved.save({0})
$make
chainer.serializers.NpzDeserializer(copy.deepcopy(saved.target)).load({0})"""
CHAINER = Usage(
    start=CHAINER_START,
    make="optimizer = $built.setup(link)",
    step=f"{set_gradients()}optimizer.update()\n{PARAMETERS}",
    dtypes=("float32", "float64", "float16"),
    traits=(trait("A missing gradient counts as zeros.", missing="zero", about=MISSING),),
    interruptions={RESUMED: CHAINER_RESUME.format("optimizer")},
    manners={"with float32 updates": {"make": "optimizer = $built.setup(link)\noptimizer.use_fp32_update()"}},
)

MLX = Usage(
    imports="import mlx.optimizers",
    start="params = $tensors",
    make="optimizer = $built",
    step=f'params = optimizer.apply_gradients({{"w": feed}}, {{"w": params}})["w"]\n{PARAMETERS}',
    dtypes=FLOATS,
    shared={"lr learning_rate": (0.25, spelt("mlx.optimizers.exponential_decay(0.5, 0.5)", lr=0.5, halving=True))},
    interruptions={RESUMED: "saved = optimizer.state\n$make\noptimizer.state = saved"},
)
