"""AdamW, with Muon for the matrices of the transformer layers if asked. ZeRO does not change the updates.

ZeRO flattens a group's parameters into one vector, and gives each process a slice of it. Muon and checkpoints need
whole tensors, so a group remembers its names and shapes, and `_gathered` and `_sharded` convert between the two.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from set_lm.kernels.cpu.sparse_adamw import sparse_adamw
from set_lm.model.encoder import Role

from .config import TrainConfig
from .objective import Objective

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Keller Jordan's coefficients for Muon
_STATE = {"adamw": ("exp_avg", "exp_avg_sq"), "muon": ("momentum",)}

Group = dict[str, Any]


def orthogonalize(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Bring the singular values of each (rows, columns) matrix in a stack near 1."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)).to(dtype)
    x = x.mT.contiguous() if is_tall else x
    a, b, c = _NEWTON_SCHULZ
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if is_tall else x


class Optimizer(torch.optim.Optimizer):
    def __init__(
        self, objective: Objective, config: TrainConfig, peak_rate: Callable[[Role], float], dtype: torch.dtype
    ) -> None:
        """`dtype` is the run's precision."""
        members: dict[Any, dict[str, Tensor]] = defaultdict(dict)
        trained, roles = objective.trained_parameters(), objective.parameter_roles()
        # ZeRO concatenates each group's parameters. One whose size is no multiple of 8, such as the vocabulary's bias,
        # would leave all later ones unaligned, which crashes compiled GPU kernels. So such parameters come last.
        for name, parameter in sorted(trained.items(), key=lambda item: item[1].numel() % 8 != 0):
            is_muon = config.optimizer == "muon" and parameter.dim() == 2 and roles[name] is Role.LAYER
            kind = ("muon", parameter.shape) if is_muon else ("adamw", None)
            members[kind, peak_rate(roles[name]), config.weight_decay * (parameter.dim() > 1)][name] = parameter
        groups = [
            {
                "params": list(parameters.values()),
                "shapes": {name: parameter.shape for name, parameter in parameters.items()},
                "rule": rule,
                "lr": rate,
                "weight_decay": decay,
            }
            for ((rule, _), rate, decay), parameters in members.items()
        ]
        super().__init__(groups, {"betas": config.betas})
        self.parameters, self.is_partitioned = list(trained.values()), False
        # A detached tensor keeps the float32 values, also after DeepSpeed has cast the model to 16 bits.
        self._frozen = {name: one.detach() for name, one in objective.model.named_parameters() if name not in trained}
        self._live_rows: dict[Tensor, Tensor] = {}  # see `sparse_adamw`
        self._matmul_dtype = dtype if dtype == torch.bfloat16 else torch.float32
        self._rate_factor = torch.ones((), device=objective.model.device)  # a tensor, so CUDA graphs see it change

    def set_rate_factor(self, factor: float) -> None:
        self._rate_factor.fill_(factor)

    def _state(self, group: Group, key: str) -> list[Tensor]:
        for parameter in group["params"]:
            if key not in self.state[parameter]:
                self.state[parameter][key] = parameter.new_zeros(() if key == "step" else parameter.shape)
        return [self.state[parameter][key] for parameter in group["params"]]

    def allocate_state(self) -> None:
        """Allocate the moments before the first update, which could not be repeated if memory ran out halfway."""
        for group in self.param_groups:
            for key in _STATE[group["rule"]]:
                self._state(group, key)

    def _gathered(self, group: Group, tensors: list[Tensor]) -> list[Tensor]:
        """One full tensor for each name in the group. Under ZeRO, every process must call this."""
        if not self.is_partitioned:
            return tensors
        slices = [torch.empty_like(tensors[0]) for _ in range(torch.distributed.get_world_size())]
        torch.distributed.all_gather(slices, tensors[0].detach())
        sizes = [shape.numel() for shape in group["shapes"].values()]
        pieces = torch.cat(slices)[: sum(sizes)].split(sizes)
        return [piece.view(shape) for piece, shape in zip(pieces, group["shapes"].values(), strict=True)]

    def _sharded(self, group: Group, tensors: list[Tensor]) -> list[Tensor]:
        """This process's slice of a group's full tensors, which is the inverse of `_gathered`."""
        if not self.is_partitioned:
            return tensors
        size = group["params"][0].numel()
        shard = torch.cat([tensor.flatten() for tensor in tensors])[torch.distributed.get_rank() * size :][:size]
        return [nn.functional.pad(shard, (0, size - len(shard)))]

    @torch.no_grad()
    def step(self, closure: None = None, skip: Tensor | None = None) -> None:  # type: ignore[override]
        """If `skip` holds true, nothing changes. It is a tensor so that the host need not wait to read it."""
        for group in self.param_groups:
            parameters, rate = group["params"], group["lr"] * self._rate_factor
            grads = [parameter.grad for parameter in parameters]
            if group["rule"] == "muon":
                self._muon_step(group, parameters, grads, rate, skip)
                continue
            beta1, beta2 = group["betas"]
            settings = {"lr": rate, "weight_decay": group["weight_decay"], "beta1": beta1, "beta2": beta2}
            self._adamw_step(group, grads, settings | {"eps": 1e-8}, skip)

    def _adamw_step(self, group: Group, grads: list[Tensor], settings: dict[str, Any], skip: Tensor | None) -> None:
        columns = [group["params"], grads, *(self._state(group, key) for key in (*_STATE["adamw"], "step"))]
        for number in reversed([number for number, grad in enumerate(grads) if grad.is_sparse]):
            table, _, average, square, step = (column[number] for column in columns)
            columns = [column[:number] + column[number + 1 :] for column in columns]
            if table not in self._live_rows:
                self._live_rows[table] = average.any(1) | square.any(1)
            numbers = {name: float(value) for name, value in settings.items()}
            sparse_adamw(table, (average, square), self._live_rows[table], int(step.add_(1)), **numbers)
        settings |= {"amsgrad": False, "maximize": False, "fused": True}
        parameters, grads, averages, squares, steps = columns
        adamw(
            parameters,
            grads,
            averages,
            squares,
            [],
            steps,
            found_inf=None if skip is None else skip.float(),
            **settings,
        )

    def _muon_step(
        self, group: Group, parameters: list[Tensor], grads: list[Tensor], rate: Tensor, skip: Tensor | None
    ) -> None:
        momenta = self._state(group, "momentum")
        if skip is not None:  # a gradient that equals the momentum leaves it as it is
            grads = [torch.where(skip, momentum, grad) for momentum, grad in zip(momenta, grads, strict=True)]
            rate = rate * ~skip
        torch._foreach_lerp_(momenta, grads, 1 - _MOMENTUM)
        nesterov = torch.stack(self._gathered(group, list(torch._foreach_lerp(grads, momenta, _MOMENTUM))))
        updates = orthogonalize(nesterov, self._matmul_dtype).to(torch.float32, memory_format=torch.contiguous_format)
        # Scaled to the size of AdamW's updates, so that one learning rate serves both.
        updates *= rate * (0.2 * math.sqrt(max(updates.shape[1:])))
        torch._foreach_mul_(parameters, 1 - rate * group["weight_decay"])
        torch._foreach_sub_(parameters, self._sharded(group, list(updates)))

    def _named(self, group: Group, tensors: list[Tensor], suffix: str = "") -> dict[str, Tensor]:
        pairs = zip(group["shapes"], self._gathered(group, tensors), strict=True)
        return {name + suffix: tensor.detach().to("cpu", copy=True) for name, tensor in pairs}

    def _assign(self, group: Group, targets: list[Tensor], named: dict[str, Tensor], suffix: str = "") -> None:
        values = self._sharded(group, [named[name + suffix] for name in group["shapes"]])
        for target, value in zip(targets, values, strict=True):
            target.detach().copy_(value)

    def weights(self) -> dict[str, Tensor]:
        """The trained weights and the model's frozen ones by name, on the CPU. They are always in float32."""
        weights = {name: weight.to("cpu", copy=True) for name, weight in self._frozen.items()}
        for group in self.param_groups:
            weights |= self._named(group, group["params"])
        return weights

    def set_weights(self, weights: dict[str, Tensor]) -> None:
        for group in self.param_groups:
            self._assign(group, group["params"], weights)

    def moments(self) -> dict[str, Tensor]:
        """The state by parameter name, in a form that does not depend on the number of processes."""
        moments: dict[str, Tensor] = {}
        for group in self.param_groups:
            for key in _STATE[group["rule"]]:
                moments |= self._named(group, self._state(group, key), f".{key}")
            if group["rule"] == "adamw":
                moments["step"] = self._state(group, "step")[0].to("cpu", copy=True)
        return moments

    def set_moments(self, moments: dict[str, Tensor]) -> None:
        self._live_rows.clear()
        for group in self.param_groups:
            for key in _STATE[group["rule"]]:
                self._assign(group, self._state(group, key), moments, f".{key}")
            if group["rule"] == "adamw":
                for step in self._state(group, "step"):
                    step.copy_(moments["step"])
