"""The sweeps that a comparison consists of. Every variant meets the same seeds and the same training subsets."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from set_lm.data.splits import TRAIN, rows_of, subset_order
from set_lm.errors import UserError
from set_lm.finetuning.labelled_data import LabelledData
from set_lm.finetuning.variants import SHUFFLED, CompareConfig, is_other_model, kind_of_table
from set_lm.storage.files import digest_of


class Trial(NamedTuple):
    label: str  # run folders store it, so it must not change
    variant: str
    train_size: int
    data: LabelledData
    config: CompareConfig


def plan_trials(config: CompareConfig, variants: dict[str, list[CompareConfig]], data: LabelledData) -> list[Trial]:
    """All seeds of a variant are one sweep, unless the seed also decides the subset or the pretrained model.

    The seeds take turns among a variant's models, so more of them can be added later.
    """
    models, available = max(map(len, variants.values())), len(data.splits[TRAIN])
    if (largest := max(config.train_sizes, default=0)) > available:
        raise UserError(f"--train_sizes has {largest:,}, but the training set has only {available:,} examples.")
    out, trials = Path(config.out).expanduser(), []
    if models == 1 and not config.train_sizes:
        return [_trial(name, name, data, configs[0], out) for name, configs in variants.items()]
    for size in sorted(set(config.train_sizes)) or [available]:
        for turn in range(models * config.seeds):
            seed = config.seed + turn
            subset, folder = _subset(data, size, seed), out / f"size-{size}" / f"seed-{seed}"
            for name, configs in variants.items():
                own = replace(configs[turn % len(configs)], seed=seed, seeds=1)
                trials.append(_trial(f"{name} on {size} with seed {seed}", name, subset, own, folder))
    return trials


def _subset(data: LabelledData, size: int, seed: int) -> LabelledData:
    if size == len(train := data.splits[TRAIN]):
        return data
    return replace(
        data,
        splits=data.splits | {TRAIN: rows_of(train, subset_order(train, seed) < size)},
        description=f"{size:,} of {data.description}",
        fingerprint=digest_of([data.fingerprint, size, seed]),
    )


def _trial(label: str, variant: str, data: LabelledData, config: CompareConfig, folder: Path) -> Trial:
    if kind_of_table(variant) == SHUFFLED:
        description, fingerprint = f"{data.description}, with shuffled tags", digest_of([data.fingerprint, SHUFFLED])
        data = replace(data, shuffles_tags=True, description=description, fingerprint=fingerprint)
    out = folder / (f"model-{digest_of(variant)[:8]}" if is_other_model(variant) else variant)
    return Trial(label, variant, len(data.splits[TRAIN]), data, replace(config, out=str(out)))
