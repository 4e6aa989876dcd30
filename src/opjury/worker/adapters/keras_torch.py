"""The adapter for Keras on PyTorch. It combines those two adapters; `worker/adapter.py` explains the names."""

from opjury.worker.adapters import keras, torch

# Dynamo cannot read Keras's Python without breaking the graph. So AOTAutograd, which runs `f`, traces it instead.
_OPAQUE = "opaque = torch.compiler.allow_in_graph(f)\ncompiled = torch.compile(lambda *xs: opaque(*xs), fullgraph=True"
_MODES = {name: torch.DIALECT.modes[name] for name in ("reverse", "forward", "second")}
_MODES |= {"compiled": f"{_OPAQUE})", "traced": f'{_OPAQUE}, backend="eager")'}
DIALECT = keras.DIALECT._replace(prelude=("import torch", "import keras"), modes=_MODES, cuda=(), backends={})
NARROWED_DTYPES = ("float64", "int64")  # BIT64_TO_BIT32_DTYPE in keras/src/backend/common/dtypes.py
MISREAD_DTYPES = ("uint16", "uint32")  # Keras reads them as int32 and int64
LAYER_SETTINGS, VARIABLES, EXAMPLE_PRELUDE = keras.LAYER_SETTINGS, keras.VARIABLES, keras.ON_ANY_BACKEND
MODELS, HELPER_FRAMES, LAZY_IMPORTS = keras.MODELS, torch.HELPER_FRAMES, torch.LAZY_IMPORTS
after_fork, warm_compiler, forget_graphs = torch.after_fork, torch.warm_compiler, torch.forget_graphs
