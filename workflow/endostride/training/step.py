"""One optimiser step. Nothing in it makes the host wait for the device."""

import logging
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from endostride.training.devices import Team
from endostride.training.recipe import Recipe

log = logging.getLogger(__name__)


class Stepper:
    def __init__(self, recipe: Recipe, team: Team, bf16: bool, compiled: bool) -> None:
        self.recipe, self.device, self.bf16 = recipe, team.device, bf16
        model = recipe.model.to(team.device).train()
        self.optimiser = recipe.optimiser()
        if team.size > 1:
            model = DistributedDataParallel(
                model, broadcast_buffers=False, gradient_as_bucket_view=True
            )
        self._eager: Callable[..., Tensor] = model
        self._forward: Callable[..., Tensor] = model
        if compiled:
            # At a batch of 16 the GPU would wait on kernel launches, which CUDA graphs replay as
            # one. DDP has to cut the graph to overlap its exchanges, so it goes without.
            graphs = team.device.type == "cuda" and team.size == 1
            self._forward = torch.compile(
                model, dynamic=False, mode="reduce-overhead" if graphs else None
            )

    @property
    def compiled(self) -> bool:
        return self._forward is not self._eager

    def __call__(self, step: int, batch: dict[str, Tensor]) -> Tensor:
        """Returns the numbers of `recipe.logged`, on the device and valid until the next step."""
        self.recipe.prepare(step)
        for group in self.optimiser.param_groups:
            group["lr"] = self.recipe.learning_rate(step)
        try:
            logged = self._gradients(batch)
        except RuntimeError as error:
            if not (self.compiled and _is_the_compilers(error)):
                raise
            # A node without a C compiler should cost speed, not the run.
            log.warning("torch.compile failed, so training goes on without it: %s", error)
            self._forward = self._eager
            logged = self._gradients(batch)
        self.recipe.update(self.optimiser, step)
        return logged

    def _gradients(self, batch: dict[str, Tensor]) -> Tensor:
        self.optimiser.zero_grad()
        if self.compiled:
            torch.compiler.cudagraph_mark_step_begin()
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            logged = self._forward(**batch)
        logged[0].backward()
        return logged.detach()


def _is_the_compilers(error: RuntimeError) -> bool:
    """Running out of memory, say, is not, and would only happen again."""
    from torch._dynamo.exc import TorchDynamoException

    return isinstance(error, TorchDynamoException)
