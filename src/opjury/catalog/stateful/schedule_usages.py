"""How each library's learning-rate schedules are built, stepped and resumed. `Usage` explains the templates."""

from opjury.catalog.stateful.optimizer_usages import CHAINER_RESUME, RESUMED
from opjury.catalog.stateful.steps import COMPILED, Usage, trait

_REBUILT = "when rebuilt with last_epoch"
_FROM_OPTIMIZER = (trait(lr=0.5),)  # the rate of the optimizer that the templates make
_COST = 3

_TORCH_OPTIMIZER = "optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr={}, momentum=0.5)\n"
_TWO_GROUPS = _TORCH_OPTIMIZER.format(4.0) + "optimizer.add_param_group(dict(params=[torch.zeros(1)], lr=0.5))\n"
_TORCH_RATE = 'result.append([float(optimizer.param_groups[-1]["lr"]), float(schedule.get_last_lr()[-1])])'
# The order is the documented one: the schedule is built before the optimizer's state is loaded.
_TORCH_RESUME = """\
saved = copy.deepcopy((optimizer.state_dict(), schedule.state_dict()))
$make
optimizer.load_state_dict(saved[0])
schedule.load_state_dict(saved[1])"""
TORCH = Usage(
    construct="$api(optimizer, $options)",
    make=_TORCH_OPTIMIZER.format(0.5) + "schedule = $built",
    step=f"{_TORCH_RATE}\noptimizer.step()\nschedule.step()",
    traits=_FROM_OPTIMIZER,
    interruptions={RESUMED: _TORCH_RESUME, _REBUILT: "schedule = $api(optimizer, last_epoch=step - 1, $options)"},
    manners={
        "with a tensor as the rate": {"make": _TORCH_OPTIMIZER.format("torch.tensor(0.5)") + "schedule = $built"},
        "in a second group": {"make": _TWO_GROUPS + "schedule = $built"},
    },
)
# The other schedules have deprecated that argument.
TORCH_BY_EPOCH = TORCH.but(
    manners={
        **TORCH.manners,
        "when given the epoch": {"step": f"{_TORCH_RATE}\noptimizer.step()\nschedule.step(step + 1)"},
    }
)
TORCH_NESTING = TORCH.but(interruptions={RESUMED: _TORCH_RESUME})
TORCH_PLATEAU = TORCH_NESTING.but(step=f"schedule.step(*feed)\n{_TORCH_RATE}")

_MINDSPORE_RATE = 'result.append([float(optimizer.param_groups[0]["lr"].value())])'
MINDSPORE = Usage(
    imports="import mindspore.experimental.optim",
    construct=TORCH.construct,
    make="optimizer = mindspore.experimental.optim.SGD([mindspore.Parameter(mindspore.ops.zeros(1))], lr=0.5)\n"
    "schedule = $built",
    step=f"{_MINDSPORE_RATE}\nschedule.step()",
    traits=_FROM_OPTIMIZER,
    cost=2 * _COST,
)
MINDSPORE_PLATEAU = MINDSPORE.but(step=f"schedule.step(*feed)\n{_MINDSPORE_RATE}")

PADDLE = Usage(
    make="schedule = $built",
    step="result.append([float(schedule())])\nschedule.step()",
    interruptions={
        RESUMED: "saved = copy.deepcopy(schedule.state_dict())\n$make\nschedule.set_state_dict(saved)",
        _REBUILT: "schedule = $api(last_epoch=step - 1, $options)",
    },
    manners={"when given the epoch": {"step": "schedule.step(step)\nresult.append([float(schedule())])"}},
)
PADDLE_PLATEAU = PADDLE.but(
    step="schedule.step(*feed)\nresult.append([float(schedule())])",
    manners={},
    interruptions={RESUMED: PADDLE.interruptions[RESUMED]},
)

_FUNCTION = Usage("schedule = $built", "result.append([float(schedule(step))])", cost=_COST)
KERAS = _FUNCTION.but(interruptions={RESUMED: "schedule = type(schedule).from_config(schedule.get_config())"})
TENSORFLOW = _FUNCTION.but(
    make="", construct="$api(global_step=step, $options)", step="result.append([float($built())])"
)
OPTAX = _FUNCTION.but(
    imports="import optax",
    manners={
        COMPILED: {"make": "schedule = jax.jit($built)"},
        "with an int32 count": {"step": "result.append([float(schedule(jax.numpy.int32(step)))])"},
    },
)
JAX = _FUNCTION.but(imports="import jax.example_libraries.optimizers")
MLX = _FUNCTION.but(imports="import mlx.optimizers", step="result.append([float(schedule(mlx.core.array(step)))])")
MINDSPORE_CELL = _FUNCTION.but(step="result.append([float(schedule(mindspore.Tensor(step, mindspore.int32)))])")
MINDSPORE_LIST = _FUNCTION.but(step="result.append([schedule[step]])")
CHAINER = Usage(
    construct='$api("lr", optimizer=optimizer, $options)',
    make="optimizer = chainer.optimizers.SGD(0.5)\nschedule = $built",
    step="if step == 0:\n    schedule.initialize(None)\nresult.append([optimizer.lr])\nschedule(None)",
    traits=_FROM_OPTIMIZER,
    interruptions={RESUMED: CHAINER_RESUME.format("schedule") + "\nschedule.initialize(None)"},
    cost=_COST,
)
