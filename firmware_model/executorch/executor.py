"""ExecuTorch's executor, which runs the method that `lowering` has read from a `.pte`."""

from firmware_model.executorch.kernels import KERNELS
from firmware_model.runtime.node import Node, plain_work
from firmware_model.runtime.runner import Runner, Step
from firmware_model.runtime.spec import RuntimeSpec


class Executor(Runner):
    def _host_step(self, node: Node) -> Step:
        return self._kernel_step(node, KERNELS[node.operator.name](node), plain_work(node))


EXECUTORCH = RuntimeSpec(Executor, how_to_register="link these kernels into the ExecuTorch runtime")
