"""Says which callables and docstring examples crash fuzzing leaves alone. The sandbox is the real protection: these
filters only save time, and avoid findings about what a callable does by design."""

import re
from collections.abc import Iterable

# Each reason to avoid a callable, with the words in its name that give that reason.
_WORDS = {
    "it handles files": "file files filename dir path save load restore checkpoint reader writer dump import print "
    "sql snapshot lmdb serialization filesystem immutable",
    "it reaches the network or other processes": "url http download hub socket server service rpc send recv isend "
    "irecv remote collective communicator nccl hccl distributed allreduce allgather alltoall barrier multiprocessing",
    "it waits for another thread": "enqueue dequeue stage unstage mutex lock wait sleep unbatch peek",
    "it ends the process or fails on purpose": "abort exit crash kill test foobar",
    "it needs another device": "cuda cudnn cudnnrnn gpu tpu xpu mps ipu mtia npu miopen device stream",
    "it changes the library's state": "enable disable register config debug debugging profile profiler deterministic "
    "autocast hook manual reset session default context scope flags thread threads",
    "it compiles or runs other code": "compile jit script py pyfunc custom eval exec xla",
    "it is documented to trust its caller": "unsafe unchecked ptr address storage dlpack capsule share pin frombuffer",
}
_REASONS = {word: reason for reason, words in _WORDS.items() for word in words.split()}
# Names, in snake case, that no single word gives away: setters, file access and collective operations.
_PHRASES = re.compile(
    r"^set_(?!diag|size|value|item|$)|^(read|write)_(?!variable)|^seed$|^init$|^use_|^from_numpy$|^c_|^comm_|^dist_"
    r"|^all_?(gather|reduce|to)|^reduce_scatter|^neighbor_exchange|^global_(gather|scatter)|accumulator_take"
)
_OUTSIDE_PARAMETER = re.compile(r"(^|_)(file(name)?s?|path|dir(ectory)?|url|address|host|port|fname|pretrained)($|_)")
_OUTSIDE_STATEMENT = re.compile(
    r"https?:|download|urlopen|requests\.|socket|[sS]erver|distribut(ed|e\b)|\bdist\.(init|all|get)|\brpc\b|communication"
    r"|\bopen\(|\b(save|load|export)\w*\(|tempfile|\bos\.|shutil|pathlib|subprocess|multiprocessing|\w[dD]ataset\(|\.datasets?\.|/tmp|_file\b"
    r"|pretrained=True|imagenet|\binput\(|plt\."
)
_OTHER_MODE = re.compile(
    r"enable_static|paddle\.static|GRAPH_MODE|disable_eager|disable_v2|Session\(|\bjit\b|to_static|\.compile\(|\.fit\("
    r"|set_default_|set_device|set_context|set_floatx|set_global_policy|numpy_behavior"
)


def words_of(name: str) -> str:
    """Convert the last part of a name to snake case: `TensorListSetItem` gives `tensor_list_set_item`."""
    last = name.rpartition(".")[2]
    return (
        re.sub(r"(?<=[a-z\d])(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", last)
        .lower()
        .lstrip("_")
    )


def reason_to_avoid(names: Iterable[str], parameters: Iterable[str]) -> str:
    """Return why a callable must not be fuzzed, or an empty string if it may be."""
    for name in map(words_of, names):
        if reason := next((_REASONS[word] for word in name.split("_") if word in _REASONS), ""):
            return reason
        if _PHRASES.search(name):
            return "it changes the library's state, or reaches files or other processes"
    return "it takes a path or an address" if any(map(_OUTSIDE_PARAMETER.search, parameters)) else ""


def is_safe_example(source: str) -> bool:
    """Say whether an example may run. It may not reach outside, nor compile, train or switch the library's mode, which
    is slow and spoils the examples after it."""
    return not _OUTSIDE_STATEMENT.search(source) and not _OTHER_MODE.search(source)
