"""One optimiser step. The host waits for the device only when it is two steps ahead."""

import inspect
import logging
import math
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.parallel import DistributedDataParallel

from endostride.training.compiling import CompileCache, compiler_works, is_the_compilers
from endostride.training.devices import Team, autocast
from endostride.training.kernels import fastest_kernels, widest
from endostride.training.memory import (
    kept_bytes,
    left_unchanged,
    recompute_activations,
    running_statistics,
)
from endostride.training.recipe import Recipe, Update

log = logging.getLogger(__name__)
_STEPS_AHEAD = 2
"""Each holds a batch on the device, and delays the checkpoint after a signal."""


class Stepper:
    def __init__(
        self,
        recipe: Recipe,
        team: Team,
        precision: str,
        compiled: bool,
        room: float = math.inf,
        cache: Path | None = None,
    ) -> None:
        """A step that would keep more than `room` bytes recomputes its activations."""
        self.recipe, self.team, self.device, self.precision = recipe, team, team.device, precision
        self._room, self._cache, self._is_first, self.recomputes = room, cache, True, False
        model = recipe.model.to(team.device).train()
        self.optimiser, self._width = recipe.optimiser(), widest(model)
        self.scaler = torch.amp.GradScaler(team.device.type, enabled=precision == "fp16")
        self._queued = deque[torch.cuda.Event]()
        self._statistics: list[Tensor] = []
        """Those that a recomputed forward pass would update a second time."""
        if team.size > 1:
            model = _shared_by_processes(model)
            # One process cannot fall back alone: its exchanges would be out of step.
            compiled = compiled and not team.agree(not compiler_works(team.device))[0]
        self._eager: Callable[..., Tensor] = model
        self._forward: Callable[..., Tensor] = model
        if compiled:
            from torch._functorch import config

            config.backward_pass_autocast = "off"  # Else a float32 loss gets a bf16 gradient.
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
        with _attention_kernels_for(self.recipe):
            if self._is_first:
                logged = self._first_gradients(step, batch)
                self._is_first = False
            else:
                logged = self._gradients(step, batch)
        for group in self.optimiser.param_groups:
            group["lr"] = self.recipe.learning_rate(step)
        self.scaler.unscale_(self.optimiser)
        update = Update(self.optimiser.param_groups, lambda: self.scaler.step(self.optimiser))
        self.recipe.update(update, step)
        self.scaler.update()
        if self.device.type == "cuda":
            self._queued.append(torch.cuda.current_stream(self.device).record_event())
            if len(self._queued) > _STEPS_AHEAD:
                self._queued.popleft().synchronize()
        return logged

    def _first_gradients(self, step: int, batch: dict[str, Tensor]) -> Tensor:
        model, needed, cache = self.recipe.model, 0, None
        if self.team.agree(self._room < math.inf)[0]:
            with autocast(self.device, self.precision):
                needed = kept_bytes(model, lambda: model(**batch))
        if self.team.agree(needed > self._room)[0]:
            log.info("A step would keep %.1f GB, so its activations are recomputed.", needed / 1e9)
            recompute_activations(model)
            self.recomputes = True
            self._statistics = running_statistics(model)
        if self.compiled and self._cache:
            shapes = [each.shape for each in (*batch.values(), *model.parameters())]
            facts = self.precision, self.recomputes, self.team.size
            cache = CompileCache(self._cache, self.device, shapes, *facts)
        logged = self._gradients(step, batch)
        if cache and self.compiled and self.team.leads:
            cache.save()
        return logged

    def _gradients(self, step: int, batch: dict[str, Tensor]) -> Tensor:
        try:
            return self._backward(step, batch)
        except RuntimeError as error:
            if not (self.compiled and self.team.size == 1 and is_the_compilers(error)):
                raise
            # A node without a C compiler should cost speed, not the run.
            log.warning("torch.compile failed, so training goes on without it: %s", str(error))
        # Only here has the error let go of the failed attempt's tensors.
        torch.compiler.reset()
        self._forward = self._eager
        return self._backward(step, batch)

    def _backward(self, step: int, batch: dict[str, Tensor]) -> Tensor:
        self.recipe.prepare(step)
        self.optimiser.zero_grad()
        if self.compiled:
            torch.compiler.cudagraph_mark_step_begin()
        # A recomputed block would take the usual kernels, and then differ from its first pass.
        width = 0 if self.compiled or self.recomputes else self._width
        with (
            autocast(self.device, self.precision),
            fastest_kernels(self.device, self.precision, width),
        ):
            logged = self._forward(**batch)
        with left_unchanged(self._statistics):
            self.scaler.scale(logged[0]).backward()
        return logged.detach()


def _shared_by_processes(model: nn.Module) -> DistributedDataParallel:
    """Wraps `model` so that its gradients are averaged. Its buffers are not sent at every step."""
    options: dict[str, Any] = {"gradient_as_bucket_view": True}
    if "forward_sync_buffers" in inspect.signature(DistributedDataParallel).parameters:
        options["forward_sync_buffers"] = False
    else:  # Its name in torch 2.11.
        options["broadcast_buffers"] = False
    return DistributedDataParallel(model, **options)


def _attention_kernels_for(recipe: Recipe) -> AbstractContextManager:
    """Leaves out cuDNN's attention where shapes change, since it plans anew for each shape, which
    takes longer than many steps."""
    if recipe.has_static_shapes:
        return nullcontext()
    return sdpa_kernel(
        [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    )
