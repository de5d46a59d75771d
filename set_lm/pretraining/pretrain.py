"""`set-lm pretrain`: draws sentence pairs from a corpus, masks them, and trains on them."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from set_lm.corpus.shards import Corpus
from set_lm.corpus.vocabulary.origin import forget_origin
from set_lm.errors import UserError
from set_lm.text.template import Template
from set_lm.text.tokenizer import SetTokenizer
from set_lm.training.checkpointing import saved_steps
from set_lm.training.loop import train
from set_lm.training.objective import Training
from set_lm.training.provenance import public_name, record_stage
from set_lm.training.run_folder import MODEL_FILES, claimed, finished_metrics, identity_of, read_run, write_results
from set_lm.training.runtime import Runtime
from set_lm.training.stopping import STOP_FILE

from . import objective
from .config import PretrainConfig
from .dry_run import estimate_run
from .examples import Masker
from .long_examples import Batches
from .longer_runs import lengthen_run
from .pairs import PairSampler
from .sampled_softmax import SampledSoftmax
from .warm_start import embeddings_source, start_fingerprints, starting_model, with_true_shape

# These are fixed so that the validation losses of all runs on a corpus can be compared.
VALIDATION_SEED, VALIDATION_MASK_RATE = 0, 0.15


def pretrain(config: PretrainConfig) -> dict[str, Any]:
    """Return the run's metrics, or with `dry_run` an estimate of its time and memory."""
    runtime, out = Runtime(config.train), Path(config.out).expanduser()
    runtime.on_main(lambda: Corpus.open(config.data).fingerprint)  # only one process verifies the shards
    corpus = Corpus.open(config.data, verify=False)
    tokenizer = corpus.load_tokenizer()
    forget_origin(tokenizer)
    config = replace(config, model=runtime.on_main(lambda: with_true_shape(config.model)))
    is_resuming = bool(saved_steps(out) or finished_metrics(out))
    training = make_training(config, corpus, tokenizer, runtime, is_resuming)
    if config.dry_run:
        return estimate_run(training, corpus, runtime)
    identity = identity_of(config, data=f"the corpus {corpus.fingerprint}")
    identity[MODEL_FILES] = runtime.on_main(lambda: start_fingerprints(config.model, corpus, is_resuming))
    runtime.on_main(lambda: lengthen_run(out, identity, config.train))
    with claimed(out, identity, config, runtime):
        record = runtime.on_main(lambda: read_run(out))
        if identity[MODEL_FILES] and record and MODEL_FILES not in record["identity"]:
            runtime.say(
                f"set-lm 0.1.0 started {out} and did not record the model that it started from, so a change to "
                f"{config.model.continue_from or embeddings_source(config.model, corpus)} cannot be noticed. "
                "If that model has changed since, choose another --out."
            )
        if metrics := runtime.on_main(lambda: finished_metrics(out)):
            runtime.say(f"{out} has finished already.")
            return metrics
        runtime.say(
            f"Pretraining {training.model.num_parameters():,} parameters for {training.steps:,} steps on {runtime}"
        )
        train(training, tokenizer, out, runtime, "Pretraining", out / STOP_FILE)
        results = {"validation": training.validate(), "run": {"processes": runtime.processes, "devices": str(runtime)}}
        runtime.on_main(lambda: write_results(out, training.model, tokenizer, results))
    return results


def make_training(
    config: PretrainConfig, corpus: Corpus, tokenizer: SetTokenizer, runtime: Runtime, is_resuming: bool = False
) -> Training:
    """Put together what the training loop needs: the starting model, its objective and its batches."""
    settings, schedule = config.objective, config.train
    special_tokens = Template.of(tokenizer, texts=2).special_count
    sampler = PairSampler(corpus, "train", config.seed, settings.max_length, special_tokens)
    masker = Masker.of(sampler, tokenizer, settings.mask_rate)
    held_out = PairSampler(corpus, "validation", VALIDATION_SEED, settings.max_length, special_tokens)
    validation_pairs = min(held_out.size, settings.validation_pairs)
    validation = Masker.of(held_out, tokenizer, VALIDATION_MASK_RATE).draw(held_out, 0, validation_pairs)

    torch.manual_seed(config.seed)
    model = starting_model(config.model, corpus, tokenizer, masker.replacements[0], is_resuming)
    record_stage(model, "pretraining", _describe_start(config, corpus), _describe(corpus), config)
    if settings.max_length > (limit := model.config.max_position_embeddings):
        raise UserError(f"--objective.max_length is {settings.max_length}, but the model has only {limit} positions.")
    sampled = None
    if settings.softmax == "sampled":
        sampled = SampledSoftmax.of(
            masker.replacements[0], model.config.vocab_size, runtime.device, settings.long_every
        )
    return Training(
        objective=objective.PretrainingObjective(model, settings.label_smoothing, sampled),
        steps=schedule.steps,
        seed=config.seed,
        peak_rate=lambda _: schedule.lr,
        batch=Batches.of(sampler, masker, schedule.batch_size, settings.long_every, limit),
        validate=partial(objective.validate, model, validation, runtime),
        validate_every=max(schedule.steps // 10, 100),
        lasting_step=schedule.steps_before_decay(schedule.steps),
        compile_on_gpu=True,
    )


def _describe_start(config: PretrainConfig, corpus: Corpus) -> str:
    if config.model.continue_from:
        return public_name(config.model.continue_from)
    source = embeddings_source(config.model, corpus)
    return f"the embeddings of {public_name(source)}" if source else "random weights"


def _describe(corpus: Corpus) -> str:
    counts = corpus.manifest["counts"]
    origins = dict.fromkeys(source["hub_dataset"] or "local files" for source in corpus.manifest["sources"])
    return f"{counts['words']['kept']:,} words in {counts['documents']['kept']:,} documents, from {', '.join(origins)}"
