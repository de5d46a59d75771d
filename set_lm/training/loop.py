"""The training loop: resume, step, log, validate, save, and stop when asked."""

import math
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

from set_lm.errors import UserError
from set_lm.model.encoder import Role
from set_lm.progress import Meter, shown_score
from set_lm.storage.files import read_json, write_json

from .checkpointing import Checkpoints
from .log import Log, plot_losses
from .objective import Training
from .runtime import Runtime
from .step import HostCopy, Stepper
from .stopping import stop_requests

FAST_PATHS = "fast_paths.json"
_WORTH_SAVING_S = 30


def train(training: Training, tokenizer: Any, folder: Path, runtime: Runtime, label: str, stop_file: Path) -> None:
    """Train `training.model` to its last step, from the newest checkpoint in `folder` if there is one."""
    with ExitStack() as stack:
        stop = stack.enter_context(stop_requests(stop_file, runtime))
        run = _Run(training, tokenizer, folder, runtime)
        if run.log is not None:
            stack.callback(run.log.close)
        meter = stack.enter_context(Meter(label, training.steps, run.step, shown=runtime.is_main))

        stops = False
        while run.step < training.steps and not stops:
            stops = run.advance(meter, stop.is_asked_of_this_process())
        # A request during the last step counts too, or a sweep would go on to its next run.
        if stops or stop.is_asked_of_any_process():
            run.save()
            raise stop.stopped(f"at step {run.step:,} of {training.steps:,}")
    run.finish()


class _Run:
    def __init__(self, training: Training, tokenizer: Any, folder: Path, runtime: Runtime) -> None:
        self._training, self._tokenizer, self._folder, self._runtime = training, tokenizer, folder, runtime
        config = runtime.config
        self._log_every = config.log_every or min(max(training.steps // 200, 10), 50)
        self._validate_every = config.validate_every or training.validate_every
        self._checkpoints = Checkpoints(folder, config.keep_checkpoints, training.lasting_step)
        checkpoint = runtime.on_main(self._checkpoints.newest)
        state: dict[str, Any] = checkpoint.state if checkpoint else {"step": 0, "tokens": 0}
        losses = len(training.objective.loss_names)
        if checkpoint is not None:
            runtime.say(f"Resuming from step {state['step']:,}")
            checkpoint.restore_weights(training.objective)
        self._stepper = Stepper(training, runtime)
        if checkpoint is not None:
            self._stepper.optimizer.set_moments(checkpoint.moments())
            self._stepper.engine.set_loss_scale(state["loss_scale"])

        self.step: int = state["step"]
        self._tokens: int = state["tokens"]
        # The sums and the counts of the losses since the last log line. They are added up over the processes, so
        # only the first process takes those of a checkpoint.
        self._window = (
            torch.tensor(checkpoint.loss_window(losses) if checkpoint else [0.0] * 2 * losses, device=runtime.device)
            * runtime.is_main
        )
        self.log = Log(folder, self.step, list(config.trackers)) if runtime.is_main else None
        self._saved_at = self._plotted_at = time.monotonic()
        self._saved_step, self._status = self.step, ""
        self._timed_tokens, self._timed_seconds = 0, 0.0
        self._unread_votes: HostCopy | None = None
        if self._stepper.fast_paths.are_checked:
            runtime.on_main(self._record_fast_paths)

    def _record_fast_paths(self) -> None:
        """One entry for each start of the run, since it may resume on another machine."""
        paths, path = self._stepper.fast_paths, self._folder / FAST_PATHS
        entry = {"from_step": self.step, "devices": str(self._runtime), "torch": torch.__version__}
        entry |= {"used": paths.used, "turned_off": paths.turned_off, "tokens_per_device": paths.tokens}
        earlier = [one for one in read_json(path) if one["from_step"] < self.step] if path.exists() else []
        write_json(path, [*earlier, entry])

    def _read_votes(self, votes: HostCopy) -> tuple[bool, bool]:
        """Whether any process asked to stop, and whether any asked to save.

        On a GPU we read the previous step's votes, since waiting for this step's would leave the GPU idle.
        """
        if self._runtime.device.type != "cuda":
            stops, saves = votes.read()
            return bool(stops), bool(saves)
        previous, self._unread_votes = self._unread_votes, votes
        stops, saves = (0, 0) if previous is None else previous.read()
        return bool(stops), bool(saves) and self._saved_step < self.step - 1  # unless we have saved since that vote

    def advance(self, meter: Meter, wants_to_stop: bool) -> bool:
        """Take one step and do what is due after it. Returns whether any process wants to stop."""
        runtime, config, started = self._runtime, self._runtime.config, time.monotonic()
        wants_to_save = started - self._saved_at >= 60 * config.save_minutes
        sums, label_counts, votes, tokens = self._stepper.step(self.step, (wants_to_stop, wants_to_save))
        self._window += torch.cat([sums, label_counts * runtime.is_main])
        self.step, self._tokens, self._timed_tokens = self.step + 1, self._tokens + tokens, self._timed_tokens + tokens

        is_last = self.step == self._training.steps
        validates = self.step % self._validate_every == 0 and not is_last
        logs = validates or is_last or self.step % self._log_every == 0
        stops, saves = self._read_votes(votes)
        if logs:
            runtime.synchronize()  # logging waits for the GPU anyway, and tokens/s must include that wait
        self._timed_seconds += time.monotonic() - started
        if logs:
            self._write_line(validates)
        meter.update(self.step, f"step {self.step:,}{self._status}")
        # The last step is saved too, since the final scoring can take long. A very short run is simply done again.
        saves |= is_last and self._runtime.on_main(lambda: time.monotonic() - self._saved_at > _WORTH_SAVING_S)
        saves |= self.step == self._training.lasting_step
        if saves or (config.save_every and self.step % config.save_every == 0):
            self.save()
        return stops

    def _summed_window(self) -> list[float]:
        window = self._runtime.sum(self._window.clone()).tolist()
        self._require_finite(all(map(math.isfinite, window)), "The loss is")
        return window

    def _require_finite(self, is_finite: bool, subject: str) -> None:
        if not is_finite:
            raise UserError(
                f"{subject} not finite at step {self.step:,}, so training stops; earlier checkpoints are untouched. "
                "Start a run with a lower --train.lr."
            )

    def _write_line(self, validates: bool) -> None:
        training, window, names = self._training, self._summed_window(), self._training.objective.loss_names
        sums, counts = window[: len(names)], window[len(names) :]
        losses = {name: total / max(count, 1) for name, total, count in zip(names, sums, counts, strict=True)}
        # A later loss is left out of a line whose steps had no labels for it, since a zero would look like a result.
        losses = {name: losses[name] for name, count in zip(names, counts, strict=True) if count or name == names[0]}
        rate = self._timed_tokens / self._timed_seconds
        lr = training.peak_rate(Role.LAYER) * self._runtime.config.rate_factor(self.step - 1, training.steps)
        line = {"step": self.step, **losses, "lr": lr, "tokens": self._tokens, "tokens_per_s": round(rate, 1)}
        self._window.zero_()
        self._timed_tokens, self._timed_seconds = 0, 0.0
        self._status = f"  loss {next(iter(losses.values())):.3f}  {rate:,.0f} tokens/s"
        if validates and (scores := training.validate()):  # a fit without a dev set has none
            line |= {f"validation_{name}": score for name, score in scores.items()}
            self._runtime.say(
                f"step {self.step:,}: validation " + "  ".join(f"{n} {shown_score(n, s)}" for n, s in scores.items())
            )
        if self.log is not None:
            self.log.write(line)

    def _finite_weights(self) -> dict[str, torch.Tensor]:
        weights = self._stepper.optimizer.weights()
        self._require_finite(all(weight.isfinite().all() for weight in weights.values()), "The weights are")
        return weights

    def save(self) -> None:
        if self._saved_step == self.step:
            return
        state = {"step": self.step, "tokens": self._tokens, "window": self._summed_window()}
        state["loss_scale"] = self._stepper.engine.loss_scale()
        weights, moments = self._finite_weights(), self._stepper.optimizer.moments()
        self._require_finite(all(moment.isfinite().all() for moment in moments.values()), "The optimizer's state is")

        def write() -> None:
            assert self.log is not None
            self.log.flush_to_disk()
            self._checkpoints.save(state, self._training.objective, self._tokenizer, weights, moments)
            if time.monotonic() - self._plotted_at > 60:
                self._plot()

        self._runtime.on_main(write)
        self._saved_at, self._saved_step = time.monotonic(), self.step

    def _plot(self) -> None:
        plot_losses(self._folder)
        self._plotted_at = time.monotonic()

    def finish(self) -> None:
        self._finite_weights()
        self._stepper.engine.finish()
        self._runtime.on_main(self._plot)
