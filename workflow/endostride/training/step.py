"""Takes one optimiser step. The host waits for the device only when it is two steps ahead.

A `Recipe` is what is trained: a model, with its batches, optimiser and schedule. A `ProcessGroup`
is the processes that train it together.
"""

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

from endostride.training.compiling import CompileCache, compiler_works, is_compiler_error
from endostride.training.devices import ProcessGroup, autocast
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
"""A queued step holds a batch on the device, and delays the checkpoint after a signal."""


class Stepper:
    """Trains a recipe's model by one step at each call. It owns the optimiser."""

    def __init__(
        self,
        recipe: Recipe,
        team: ProcessGroup,
        precision: str,
        compiled: bool,
        room: float = math.inf,
        cache: Path | None = None,
    ) -> None:
        """Moves the model to the team's device, and wraps it for several processes and compiling.

        A step that would keep more than `room` bytes recomputes its activations. `cache` is the
        folder for torch.compile's results.
        """
        self.recipe = recipe
        self.team = team
        self.device = team.device
        self.precision = precision
        self.recomputes = False
        self._room = room
        self._cache = cache
        self._is_first = True

        model = recipe.model.to(team.device).train()
        self.optimiser = recipe.optimiser()
        self._width = widest(model)
        self.scaler = torch.amp.GradScaler(team.device.type, enabled=precision == "fp16")
        self._queued: deque[torch.cuda.Event] = deque()
        """The ends of the steps that the GPU may still be working on."""
        self._statistics: list[Tensor] = []
        """The running statistics that a recomputed forward pass would update a second time."""

        if team.size > 1:
            model = _shared_by_processes(model)
            # One process cannot fall back alone: its exchanges would be out of step.
            if compiled and team.in_any_process(not compiler_works(team.device)):
                compiled = False
        self._eager: Callable[..., Tensor] = model
        self._forward: Callable[..., Tensor] = _compile(model, team) if compiled else model

    @property
    def compiled(self) -> bool:
        """Tells whether the model runs compiled. That ends if the compiler fails."""
        return self._forward is not self._eager

    def __call__(self, step: int, batch: dict[str, Tensor]) -> Tensor:
        """Trains on `batch`, and returns the numbers of `recipe.logged`.

        They are on the device, and are valid until the next step.
        """
        with _attention_kernels_for(self.recipe):
            if self._is_first:
                logged = self._first_gradients(step, batch)
                self._is_first = False
            else:
                logged = self._gradients(step, batch)
        self._apply_gradients(step)
        if self.device.type == "cuda":
            self._wait_if_far_ahead()
        return logged

    def _apply_gradients(self, step: int) -> None:
        """Sets the learning rate, unscales the gradients, and has the recipe apply them."""
        layer_rates = self.recipe.layer_rates
        for group in self.optimiser.param_groups:
            group["lr"] = self.recipe.learning_rate(step)
            if layer_rates:
                group["lr"] *= layer_rates.share(group["depth"], step)
        self.scaler.unscale_(self.optimiser)
        update = Update(self.optimiser.param_groups, lambda: self.scaler.step(self.optimiser))
        self.recipe.update(update, step)
        self.scaler.update()

    def _wait_if_far_ahead(self) -> None:
        """Waits until the GPU has at most `_STEPS_AHEAD` steps left to do."""
        self._queued.append(torch.cuda.current_stream(self.device).record_event())
        if len(self._queued) > _STEPS_AHEAD:
            self._queued.popleft().synchronize()

    def _first_gradients(self, step: int, batch: dict[str, Tensor]) -> Tensor:
        """Does what `_gradients` does, with the preparations that need to see a batch."""
        self._recompute_if_needed(batch)
        cache = None
        if self.compiled and self._cache:
            tensors = (*batch.values(), *self.recipe.model.parameters())
            shapes = [tensor.shape for tensor in tensors]
            cache = CompileCache(
                self._cache, self.device, shapes, self.precision, self.recomputes, self.team.size
            )
        logged = self._gradients(step, batch)
        if cache and self.compiled and self.team.leads:
            cache.save()
        return logged

    def _recompute_if_needed(self, batch: dict[str, Tensor]) -> None:
        """Turns on recomputing of activations, if any process has too little room for a step."""
        model = self.recipe.model
        needed = 0
        if self.team.in_any_process(self._room < math.inf):
            with autocast(self.device, self.precision):
                needed = kept_bytes(model, lambda: model(**batch))
        if self.team.in_any_process(needed > self._room):
            log.info("A step would keep %.1f GB, so its activations are recomputed.", needed / 1e9)
            recompute_activations(model)
            self.recomputes = True
            self._statistics = running_statistics(model)

    def _gradients(self, step: int, batch: dict[str, Tensor]) -> Tensor:
        """Runs `_backward`. If the compiler fails, a lone process tries again without it."""
        try:
            return self._backward(step, batch)
        except RuntimeError as error:
            if not (self.compiled and self.team.size == 1 and is_compiler_error(error)):
                raise
            # A node without a C compiler should cost speed, not the run.
            log.warning("torch.compile failed, so training goes on without it: %s", str(error))
        # Only here has the error let go of the failed attempt's tensors.
        torch.compiler.reset()
        self._forward = self._eager
        return self._backward(step, batch)

    def _backward(self, step: int, batch: dict[str, Tensor]) -> Tensor:
        """Runs the forward and the backward pass, and returns the numbers of `recipe.logged`."""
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
            loss = logged[0]
            self.scaler.scale(loss).backward()
        return logged.detach()


def _compile(model: nn.Module, team: ProcessGroup) -> Callable[..., Tensor]:
    """Returns `model` under torch.compile, with CUDA graphs if it trains on a single GPU."""
    from torch._functorch import config

    config.backward_pass_autocast = "off"  # Else a float32 loss gets a bf16 gradient.
    # At a batch of 16 the GPU would wait on kernel launches, which CUDA graphs replay as one.
    # DDP has to cut the graph to overlap its exchanges, so it goes without.
    uses_graphs = team.device.type == "cuda" and team.size == 1
    return torch.compile(model, dynamic=False, mode="reduce-overhead" if uses_graphs else None)


def _shared_by_processes(model: nn.Module) -> DistributedDataParallel:
    """Wraps `model` so that its gradients are averaged. Its buffers are not sent at every step."""
    options: dict[str, Any] = {"gradient_as_bucket_view": True}
    if "forward_sync_buffers" in inspect.signature(DistributedDataParallel).parameters:
        options["forward_sync_buffers"] = False
    else:  # Its name in torch 2.11.
        options["broadcast_buffers"] = False
    return DistributedDataParallel(model, **options)


def _attention_kernels_for(recipe: Recipe) -> AbstractContextManager:
    """Returns a context that leaves out cuDNN's attention if the recipe's shapes change.

    cuDNN plans anew for each shape, which takes longer than many steps.
    """
    if recipe.has_static_shapes:
        return nullcontext()
    return sdpa_kernel(
        [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    )
