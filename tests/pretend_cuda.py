"""A stand-in for a CUDA device, so that a machine without one can catch mistakes of placement.

Tensors hold real values on the CPU, and their storage is marked as being on the device. Our code is
told that they are on cuda:0, and gets an error wherever CUDA would give one: for mixing devices,
for NumPy's view of device memory, for a generator of the wrong device, and for any use of the host
while a graph is captured. It says nothing about kernels, speed or memory.
"""

import contextlib
import sys
from types import SimpleNamespace
from unittest import mock

import torch
from torch import Tensor
from torch.optim import optimizer
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

GPU = torch.device("cuda", 0)
NEEDS_HOST = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


def resident(tensor):
    return hasattr(tensor.untyped_storage(), "resident")


def names_gpu(place):
    return isinstance(place, str | torch.device) and torch.device(place).type == "cuda"


def asked_by_torch():
    """torch's own Python must see the true device, or it would call real CUDA."""
    frame = sys._getframe()
    while frame.f_code.co_filename == __file__ or "/unittest/" in frame.f_code.co_filename:
        frame = frame.f_back
    return frame.f_globals.get("__name__", "").split(".")[0] in ("torch", "torchvision")


class Rules(TorchDispatchMode):
    """Checks each operation, and puts its results where its arguments are."""

    def __init__(self):
        super().__init__()
        self.destination, self.capturing, self.stepping, self.operations = None, False, False, 0

    @contextlib.contextmanager
    def setting(self, **values):
        with mock.patch.multiple(self, **values):
            yield

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
        on_gpu = any(map(resident, tensors))
        self.operations += on_gpu
        # Autograd and the optimisers make tensors of their own, which are not marked.
        if on_gpu and not self.stepping and torch._C._current_graph_task_id() == -1:
            self.check(operation, tensors)
        result = operation(*args, **kwargs or {})
        if on_gpu if self.destination is None else self.destination:
            given = {tensor.untyped_storage()._cdata for tensor in tensors}
            for each in tree_leaves(result):
                if isinstance(each, Tensor) and each.untyped_storage()._cdata not in given:
                    each.untyped_storage().resident = True
        return result

    def check(self, operation, tensors):
        name, hosts = operation._schema.name, [each for each in tensors if not resident(each)]
        if self.capturing and (NEEDS_HOST & set(operation.tags) or any(x.ndim for x in hosts)):
            raise RuntimeError(f"{name} needs the host while a graph is captured")
        indexing = name in ("aten::index", "aten::index_put_", "aten::_index_put_impl_")
        if name == "aten::copy_" or (indexing and resident(tensors[0])):
            return
        if any(x.ndim for x in hosts) or (
            operation._schema.is_mutable and not resident(tensors[0])
        ):
            raise RuntimeError(f"{name} was given tensors on two devices")


class Placement(TorchFunctionMode):
    """Stands between our code and all that names, reports or changes a tensor's device."""

    def __init__(self, rules):
        super().__init__()
        self.rules = rules

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, attribute = dict(kwargs or {}), getattr(function, "__self__", None)
        if (
            attribute in (Tensor.device, Tensor.is_cuda)
            and resident(args[0])
            and not asked_by_torch()
        ):
            return GPU if attribute is Tensor.device else True
        if function in (Tensor.numpy, Tensor.__array__) and resident(args[0]):
            raise TypeError("NumPy cannot see a tensor on the GPU")
        if function in (Tensor.to, Tensor.cpu):
            return (
                self.moved(*args, "cpu") if function is Tensor.cpu else self.moved(*args, **kwargs)
            )
        if function is Tensor.__deepcopy__:
            with self.rules.setting(stepping=True):
                copied = function(*args, **kwargs)
            return self.placed(copied, resident(args[0]))
        if kwargs.get("device") is None or (asked_by_torch() and not names_gpu(kwargs["device"])):
            return function(*args, **kwargs)
        wanted, kwargs["device"] = names_gpu(kwargs["device"]), "cpu"
        if getattr(kwargs.get("generator") or SimpleNamespace(gpu=wanted), "gpu", False) != wanted:
            raise RuntimeError("the generator is on another device")
        if function in (torch.tensor, torch.as_tensor):
            return self.placed(function(*args, **kwargs), wanted)
        with self.rules.setting(destination=wanted):
            return function(*args, **kwargs)

    def moved(self, tensor, *args, **kwargs):
        place = kwargs.pop("device", None)
        if args and isinstance(args[0], Tensor):
            place, args = GPU if resident(args[0]) else "cpu", (args[0].dtype, *args[1:])
        elif args and isinstance(args[0], str | torch.device):
            place, args = args[0], ("cpu", *args[1:])
        result = tensor.to(*args, **kwargs)
        if place is None or (asked_by_torch() and not names_gpu(place)):
            return result
        return self.placed(result, names_gpu(place))

    def placed(self, tensor, on_gpu):
        if resident(tensor) == on_gpu:
            return tensor
        if self.rules.capturing:
            raise RuntimeError("a transfer while a graph is captured")
        with self.rules.setting(destination=on_gpu):
            return tensor.clone()


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator.gpu = names_gpu(device)
        return generator

    def __init__(self, device="cpu"):
        pass


class Adam(torch.optim.Adam):
    def __init__(self, *args, capturable=False, **kwargs):
        super().__init__(*args, **kwargs)


@contextlib.contextmanager
def pretend_cuda():
    """Yields the rules, which count the operations on the device. A graph's replay does nothing."""
    rules, autocast, fork_rng = Rules(), torch.autocast, torch.random.fork_rng
    module_to, placement = torch.nn.Module.to, Placement(rules)
    fabric = SimpleNamespace(setup=lambda *parts: parts, backward=Tensor.backward)

    def move_module(module, *args, **kwargs):
        return (
            module._apply(lambda x: placement.placed(x, names_gpu(args[0])))
            if args and isinstance(args[0], str | torch.device)
            else module_to(module, *args, **kwargs)
        )

    card = SimpleNamespace(major=8, minor=0, multi_processor_count=108)
    replacements = {
        "torch.cuda.is_available": lambda: not asked_by_torch(),
        "torch.cuda.device_count": lambda: int(not asked_by_torch()),
        "torch.cuda.get_device_properties": lambda device: card,
        "torch.cuda.get_arch_list": lambda: ["sm_80"],
        "torch.cuda.mem_get_info": lambda device: (8 * 10**9, 16 * 10**9),
        "torch.cuda.memory_reserved": lambda device: 0,
        "torch.cuda.get_device_name": lambda device: "Pretend",
        "torch.cuda.graph": lambda graph, stream: rules.setting(capturing=True),
        "torch.cuda.stream": contextlib.nullcontext,
        **{f"torch.cuda.{name}": mock.Mock() for name in ("set_device", "Stream", "CUDAGraph")},
        "torch.cuda.current_stream": mock.Mock(),
        "torch.Generator": Generator,
        "torch.autocast": lambda kind, *args, **kwargs: autocast("cpu", enabled=False),
        "torch.random.fork_rng": lambda devices: fork_rng([]),
        "torch.optim.Adam": Adam,
        "torch.nn.Module.to": move_module,
        "torch.nn.Module.cpu": lambda module: move_module(module, "cpu"),
        "observer_nets.training.distributed.ProcessGroup.fabric": lambda group, device: fabric,
        "data_gen.backgrounds.clustered.has_triton": lambda: False,
        "observer_nets.observers.folding.has_triton": lambda: False,
    }
    import torchvision  # noqa: F401  (which imports much of torch, and must see the real one)

    with contextlib.ExitStack() as stack:
        for name, value in replacements.items():
            stack.enter_context(mock.patch(name, value))
        for when, stepping in (("pre", True), ("post", False)):
            register = getattr(optimizer, f"register_optimizer_step_{when}_hook")
            stack.enter_context(register(lambda *_, now=stepping: setattr(rules, "stepping", now)))
        stack.enter_context(rules)
        stack.enter_context(placement)
        yield rules
