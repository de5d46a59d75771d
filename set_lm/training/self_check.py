"""Runs one real micro-batch through a set of fast paths, and compares its losses and gradients with plain torch's.

Two correct implementations differ by rounding, and by how much depends on the model and the precision. So the
reference is plain torch in float32, and a fast path may be a few times as far from it as plain torch is in the run's
own precision. The check works on a copy of the model, and leaves the random number generators as they were.
"""

import copy
import gc
from collections.abc import Collection, Iterable
from contextlib import nullcontext
from functools import partial
from itertools import count

import numpy as np
import torch
from torch import Tensor

from set_lm.data.batches import to_batch
from set_lm.data.examples import LazyExamples
from set_lm.errors import UserError, first_line
from set_lm.kernels import switches

from .engines import WeightUpdate
from .gradients import Gradients
from .objective import Losses, Objective, stacked_losses
from .optimizer import Optimizer
from .runtime import Runtime
from .token_budget import TokenBudget, estimated_tokens, lowered, out_of_memory_notice

COMPILE, CUDA_GRAPHS = "torch.compile", "CUDA graphs"
_LOSSES = "the losses"
_FP16_LOSS_SCALES = (1024.0, 1.0, 1 / 1024)  # the first with which plain torch does not overflow is used
# A result's error may be this many times plain torch's, plus a share of its own size. In Triton's interpreter, our
# attention's gradients have at most 1.4 times the error of plain torch's in bfloat16.
_TIMES_PLAIN_ERROR, _SHARE_OF_GRADIENT, _SHARE_OF_LOSS = 3.0, 3e-3, 1e-2
_NEGLIGIBLE_SHARE = 1e-6  # a gradient below this share of the total is rounding noise, as for a key's bias
_FEWEST_ELEMENTS = 16  # in a smaller tensor, plain torch's error is too often near zero by luck

Results = dict[str, Tensor]  # the losses and the gradients, each under the name that a message calls it by


def disagreement(ours: Results, plain: Results, exact: Results) -> str | None:
    """Describe the first of `ours` that is further from `exact` than rounding explains."""
    gradient_norm = torch.stack([value.norm() for name, value in exact.items() if name != _LOSSES]).norm().item()
    for name, expected in exact.items():
        size, error, plain_error = (
            tensor.norm().item() for tensor in (expected, ours[name] - expected, plain[name] - expected)
        )
        allowed = _TIMES_PLAIN_ERROR * plain_error + size * (_SHARE_OF_LOSS if name == _LOSSES else _SHARE_OF_GRADIENT)
        if size < _NEGLIGIBLE_SHARE * gradient_norm:
            allowed += _SHARE_OF_GRADIENT * gradient_norm
        if not error <= allowed:  # also true of NaN
            return f"it differs from plain torch by {error / (size or 1):.1%} in {name}"
    return None


class SelfCheck:
    def __init__(
        self,
        objective: Objective,
        compiled_losses: Losses,
        batch: LazyExamples,
        runtime: Runtime,
        paths: Collection[str],
    ) -> None:
        """The check uses this process's first micro-batch of `batch`, sized as if all of `paths` were in use."""
        self._compiled_losses, self._runtime = compiled_losses, runtime
        self._objective, self._whole_batch = copy.deepcopy(objective), batch
        model = self._model = self._objective.model
        numbers = batch.micro_batches(runtime.rank, runtime.processes, self._estimated_tokens(paths, runtime.dtype))[0]
        self._examples = batch.subset(numbers if len(numbers) else np.arange(1))
        self._budgets: dict[tuple[str, ...], int] = {}  # the lowered budget of each set of paths that ran out of memory
        self._seeds, self._loss_scale = count(), 1.0

        # Each implementation draws its own dropout masks. So the close comparison is without dropout. A second one,
        # with it, shows that the code that will really run works, and is right to within dropout's noise.
        has_dropout = model.config.hidden_dropout_prob or model.config.attention_probs_dropout_prob
        self._modes = (False, True) if has_dropout else (False,)
        self._exact = [self._results((), with_dropout, torch.float32) for with_dropout in self._modes]
        self._budgets.clear()
        if runtime.uses_zero:  # DeepSpeed casts the weights, and does not use autocast
            self._objective.to(runtime.dtype)
        for scale in _FP16_LOSS_SCALES if runtime.precision == "fp16" else (1.0,):
            self._loss_scale = scale
            self._plain = [self._results((), with_dropout, runtime.dtype) for with_dropout in self._modes]
            if all(value.isfinite().all() for results in self._plain for value in results.values()):
                break

    def fault(self, paths: list[str], other_batches: Iterable["SelfCheck"]) -> str | None:
        """The reason not to use `paths` together, or `None` if they agree with plain torch.

        On a small batch, plain torch may come very close to the reference by luck. So a disagreement is forgiven if
        none of the `other_batches` shows one.
        """
        try:
            found = self._disagreement(paths)
            return found if found and any(other._disagreement(paths) for other in other_batches) else None
        except Exception as error:  # a compiler or a kernel can fail in any way
            reason = f"it failed ({first_line(getattr(error, 'inner_exception', error))[:200]})"
        try:
            self._runtime.synchronize()
        except RuntimeError as error:  # after a fault such as an illegal address, CUDA refuses all further work
            option = {COMPILE: "compile", CUDA_GRAPHS: "cuda_graphs"}.get(paths[-1], "kernels")
            advice = "--train.precision fp32" if paths[-1] == switches.FLASH_ATTENTION else f"--train.{option} false"
            raise UserError(f"{paths[-1]} crashed this GPU's context: {reason}. Run again with {advice}.") from error
        return reason

    def token_budget(self, paths: list[str]) -> int:
        """The size of a micro-batch for training with `paths`: the estimate, or less if the check ran out of memory."""
        tokens = self._budgets.get(tuple(paths))
        if tokens is None:
            return self._estimated_tokens(paths, self._runtime.dtype)
        tokens = lowered(tokens)  # room for the optimizer's state, and for a micro-batch with more labels
        self._runtime.say(out_of_memory_notice(tokens))
        return tokens

    def _estimated_tokens(self, paths: Collection[str], dtype: torch.dtype) -> int:
        return self._runtime.config.tokens_per_device or estimated_tokens(self._model, self._whole_batch, paths, dtype)

    def _disagreement(self, paths: list[str]) -> str | None:
        for with_dropout, plain, exact in zip(self._modes, self._plain, self._exact, strict=True):
            if found := disagreement(self._results(paths, with_dropout, self._runtime.dtype), plain, exact):
                return found
        if CUDA_GRAPHS not in paths:
            return None
        expected = self._weight_changes(uses_graphs=False)
        return disagreement(self._weight_changes(uses_graphs=True), expected, expected)

    def _results(self, paths: Collection[str], with_dropout: bool, dtype: torch.dtype) -> Results:
        runtime, objective = self._runtime, self._objective.train(with_dropout or len(self._modes) == 1)
        autocast = nullcontext if dtype == torch.float32 or runtime.uses_zero else runtime.autocast
        losses = self._compiled_losses if COMPILE in paths else stacked_losses
        gradients = Gradients(objective, losses, autocast, uses_graphs=CUDA_GRAPHS in paths, is_flat=False)
        budget = TokenBudget(estimate := self._estimated_tokens(paths, dtype), is_quiet=True)
        try:
            with switches.only(paths), torch.random.fork_rng([runtime.device] if runtime.device.type == "cuda" else []):
                work = partial(self._accumulate, gradients, CUDA_GRAPHS in paths)
                budget.run(work, self._examples.lengths, gradients.discard)
            results = {
                f"the gradient of {name}": parameter.grad.float() / self._loss_scale
                for name, parameter in objective.trained_parameters().items()
                if parameter.numel() >= _FEWEST_ELEMENTS
            }
            loss_sums = gradients.loss_sums
        finally:
            objective.zero_grad()
            del gradients
            if CUDA_GRAPHS in paths:
                gc.collect()  # the graphs lie in a reference cycle, and their memory is needed
        if budget.tokens < estimate:
            self._budgets[tuple(paths)] = budget.tokens
        if with_dropout:  # only the gradient as a whole is large enough for dropout's noise to be predictable
            return {"the gradient with dropout": torch.cat([value.flatten() for value in results.values()])}
        return {_LOSSES: loss_sums} | results

    def _accumulate(self, gradients: Gradients, uses_graphs: bool, tokens: int) -> None:
        device, limit = self._runtime.device, self._model.config.max_position_embeddings
        micro_batches = [
            self._examples.build(numbers) for numbers in self._examples.micro_batches(0, 1, tokens) if len(numbers)
        ]
        counts = torch.tensor(self._objective.total_counts(micro_batches))
        weights = (self._loss_scale / counts.clamp(min=1)).to(device)
        for examples in micro_batches:
            batch = to_batch(examples, device, limit)
            if uses_graphs:  # the graph is recorded on other inputs, so one that ignores its new inputs is caught
                before = gradients.loss_sums.clone()
                gradients.add(batch._replace(tokens=batch.tokens._replace(ids=batch.tokens.ids.roll(1))), 0 * weights)
                gradients.loss_sums.copy_(before)
            self._runtime.seed(next(self._seeds))
            gradients.add(batch, weights)

    def _weight_changes(self, uses_graphs: bool) -> Results:
        """The change from two optimizer steps with different rates and gradients. A graph may replay the second."""
        objective, start = copy.deepcopy(self._objective), self._objective.trained_parameters()
        parameters = objective.trained_parameters()
        optimizer = Optimizer(objective, self._runtime.config, lambda _: 1e-3, self._runtime.dtype)
        update = WeightUpdate(optimizer, self._runtime, uses_graphs)
        for parameter in parameters.values():
            parameter.grad = torch.zeros_like(parameter)
        for rate_factor in (0.5, 1.0):
            scale = update.scaled(torch.ones((), device=self._runtime.device))
            for name, parameter in parameters.items():
                parameter.grad.copy_(self._exact[0].get(f"the gradient of {name}", 0.0) * scale * rate_factor)
            optimizer.set_rate_factor(rate_factor)
            update()
        return {f"the update of {name}": (after - start[name]).detach() for name, after in parameters.items()}
