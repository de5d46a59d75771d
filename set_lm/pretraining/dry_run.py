"""`set-lm pretrain --dry-run`: estimates a run's time and memory."""

import resource
import sys
import time
from typing import Any

import numpy as np
import torch

from set_lm.corpus.shards import Corpus
from set_lm.training.objective import Training
from set_lm.training.runtime import Runtime
from set_lm.training.step import Stepper


def estimate_run(training: Training, corpus: Corpus, runtime: Runtime) -> dict[str, Any]:
    """Time the run's first step repeatedly. The early repeats include compilation, so only the later half counts."""
    runtime.say(f"Timing a few steps on {runtime}")
    seconds: list[float] = []
    stepper, is_done = Stepper(training, runtime), False
    while not is_done:
        started = time.monotonic()
        _, _, votes, tokens = stepper.step(0, (sum(seconds[3:]) > 5 or len(seconds) >= 20,))
        is_done = bool(votes.read()[0])
        runtime.synchronize()
        seconds.append(time.monotonic() - started)
    rate = tokens / float(np.median(seconds[len(seconds) // 2 :]))
    if runtime.device.type == "cuda":
        memory = torch.cuda.max_memory_reserved()
    else:
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    total = round(np.mean([training.batch(step).lengths.sum() for step in range(20)]) * training.steps)
    estimate = {
        "parameters": training.model.num_parameters(),
        "tokens": total,
        "passes_over_corpus": training.steps * runtime.config.batch_size / corpus.manifest["counts"]["pairs"]["train"],
        "micro_batches_per_step": len(
            training.batch(0).micro_batches(0, runtime.processes, stepper.engine.budget.tokens)
        ),
        "peak_memory_bytes": memory,
        "tokens_per_s": rate,
        "seconds": total / rate,
    }
    return {"estimate": estimate}
