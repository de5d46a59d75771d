"""What the training loop minimizes, and on which batches. The loop itself knows no task."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from set_lm.data.batches import Batch
from set_lm.data.examples import Examples, LazyExamples
from set_lm.model.encoder import Role

_OWN_PREFIX = "objective."  # keeps the names of an objective's own parameters apart from the model's


class Loss(NamedTuple):
    """A sum over one micro-batch. The loop divides it by the count for the whole batch, over all processes."""

    optimized: Tensor
    logged: Tensor  # differs from `optimized` if that is weighted, smoothed or sampled


class Objective(nn.Module, ABC):
    """Any number of named losses of `model`, which is the only module that a finished run saves.

    A subclass may own further modules, such as a teacher or an extra head. Their parameters are trained, and kept in
    checkpoints, if they require gradients. `forward` must not wait for a GPU, since it is replayed from a CUDA graph.
    Each name in `loss_names` must end in "loss", which is how the log's plot tells a loss from a score.
    """

    def __init__(self, model: Any, loss_names: tuple[str, ...]) -> None:
        super().__init__()
        self.model, self.loss_names = model, loss_names

    @abstractmethod
    def counts(self, examples: Examples) -> dict[str, int]:
        """How many terms each loss sums over `examples`."""

    @abstractmethod
    def forward(self, batch: Batch) -> dict[str, Loss]: ...

    def total_counts(self, micro_batches: list[Examples]) -> list[int]:
        """The sum of `counts` over the micro-batches, in the order of `loss_names`."""
        counts = list(map(self.counts, micro_batches))
        return [sum(one[name] for one in counts) for name in self.loss_names]

    def own_parameters(self) -> dict[str, nn.Parameter]:
        """The trained parameters that are not the model's."""
        of_model = set(self.model.parameters())
        trained = ((name, one) for name, one in self.named_parameters() if one.requires_grad)
        return {_OWN_PREFIX + name: one for name, one in trained if one not in of_model}

    def trained_parameters(self) -> dict[str, Any]:
        """All parameters that require gradients, by the names that they have in a checkpoint."""
        return {name: one for name, one in self.model.named_parameters() if one.requires_grad} | self.own_parameters()

    def parameter_roles(self) -> dict[str, Role]:
        return self.model.parameter_roles() | dict.fromkeys(self.own_parameters(), Role.HEAD)


Losses = Callable[[Objective, Batch], tuple[Tensor, Tensor]]  # `stacked_losses`, or its compiled form


def stacked_losses(objective: Objective, batch: Batch) -> tuple[Tensor, Tensor]:
    """The losses to optimize and the losses to log, each as a vector in the order of `loss_names`."""
    by_name = objective(batch)
    losses = [by_name[name] for name in objective.loss_names]
    return torch.stack([loss.optimized for loss in losses]), torch.stack([loss.logged for loss in losses])


@dataclass(frozen=True, kw_only=True)
class Training:
    """One run: its objective, its batches and its learning rates."""

    objective: Objective
    steps: int
    seed: int
    peak_rate: Callable[[Role], float]
    batch: Callable[[int], LazyExamples]  # depends only on the step's number, so a resumed run sees the same batches
    validate: Callable[[], dict[str, float]]
    validate_every: int
    lasting_step: int | None = None  # the step whose checkpoint is always saved, and kept beside the newest ones
    compile_on_gpu: bool = False  # whether the run is long enough for torch.compile to pay

    @property
    def model(self) -> Any:
        return self.objective.model
