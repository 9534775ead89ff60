"""The training loop."""

import contextlib
import math
import signal
import statistics
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from ..checkpoint.files import snapshot
from ..inputs import arguments
from ..inputs.batch import Batch
from ..parameters import set_parameters
from .progress import Progress, Weights, write_checkpoint
from .sources import mix
from .stepper import Stepper

LOG_EVERY = 10
VALIDATIONS = 20
MOST_FAILURES = 10


@dataclass
class Fit[M]:
    """The result of :func:`fit`, or for a callback its state so far.

    Attributes:
        model: The trained model. On torch and TensorFlow it is the one that was given.
        history: A row for every 10 steps, with ``step``, ``seconds``, the mean ``loss``, the
            ``rate`` relative to its peak, and after a validation ``valid``. It loads with
            ``pandas.DataFrame``.
        stopped: Why it ended: ``"finished"``, ``"no improvement"``, ``"callback"``,
            ``"out of tasks"`` or ``"interrupted"``.
    """

    model: M
    history: list[dict[str, float]]
    stopped: str | None = None

    def __repr__(self) -> str:
        last = ", ".join(f"{k}={v:.5g}" for row in self.history[-1:] for k, v in row.items())
        return f"<Fit: {self.stopped or 'running'}, {last}>"


@dataclass
class Plan:
    """The arguments of :func:`fit` that steer the loop."""

    steps: float
    seconds: float
    warmup: float
    valid: list[Batch]
    valid_every: int | None
    patience: float
    callbacks: Sequence[Callable[[Fit[Any]], Any]]
    checkpoint: Any
    checkpoint_every: float
    progress: bool
    explain: Callable[[Any, Batch], Any]


class Loop:
    """Takes steps until the plan says to stop."""

    def __init__(self, stepper: Stepper, plan: Plan, state: Progress, best: Weights | None) -> None:
        self.stepper, self.plan, self.state, self.best = stepper, plan, state, best
        self.chief = 0 in stepper.own

    @property
    def done(self) -> float:
        """The fraction of the steps or of the time that is used."""
        return min(
            max(self.state.step / self.plan.steps, self.state.seconds / self.plan.seconds), 1
        )

    @property
    def factor(self) -> float:
        """The learning rate over its peak: a straight rise, and a straight fall to zero."""
        rise = (
            (self.done + 1 / min(self.plan.steps, 1e4)) / self.plan.warmup
            if self.plan.warmup
            else 1
        )
        return min(rise, (1 - self.done) / (1 - self.plan.warmup), 1)

    def run(self, batches: Iterator[list[Batch]]) -> Fit[Any]:
        """Trains, and returns the best model. Whatever ends it, the checkpoint keeps the work."""
        if self.state.step:
            self._resume()
        layout = "{desc} {percentage:3.0f}% {bar} {elapsed}<{remaining}{postfix}"
        shown = self.plan.progress and self.chief
        bar = tqdm(desc="fit", total=1, initial=self.done, bar_format=layout, disable=not shown)
        first = self.state.step
        try:
            with bar, _interrupt_between_steps() as interrupted:
                stopped = self._steps(batches, bar, interrupted)
            if stopped != "finished" and self.plan.valid and self.state.step > first:
                self._keep_if_best(self._validation_loss())
        except KeyboardInterrupt:
            stopped = "interrupted"
        finally:
            if self.state.step > first:
                self._save()
        if self.best:
            set_parameters(self.stepper.model, self.best)
        return Fit(self.stepper.model, self.state.history, stopped)

    def _resume(self) -> None:
        """Makes the best weights of a checkpoint compete on this call's validation tasks."""
        if self.done == 1:
            arguments.warn(
                f"The run in {self.plan.checkpoint} has already finished, so fit returns its model "
                "and takes no step. Give more steps or seconds, or another checkpoint."
            )
        elif not self.plan.valid:
            self.best, self.state.best, self.state.stale = None, None, 0
        elif self.best:
            current = snapshot(self.stepper.model)
            set_parameters(self.stepper.model, self.best)
            loss = self._validation_loss()
            set_parameters(self.stepper.model, current)
            if not math.isclose(loss, self.state.best or 0, rel_tol=1e-4):
                self.state.best, self.state.stale = loss if math.isfinite(loss) else None, 0

    def _steps(self, batches: Iterator[list[Batch]], bar: Any, interrupted: list[int]) -> str:
        state, plan = self.state, self.plan
        start, saved = None, state.seconds
        while self.done < 1:
            if state.stale >= plan.patience:
                return "no improvement"
            if (group := next(batches, None)) is None:
                return "out of tasks"
            # Before its first batch, a resumed run may have had to skip many.
            start = start or time.perf_counter() - state.seconds
            factor = self.factor
            loss = self.stepper.step(group, factor, mix(state.seed, state.step))
            self._count(loss, group)
            state.seconds, stop = self.stepper.agree(time.perf_counter() - start, len(interrupted))

            validate = bool(plan.valid) and (self.done == 1 or self._validation_is_due())
            if validate or self.done == 1 or state.step % LOG_EVERY == 0:
                row = self._log(factor, validate)
                bar.set_postfix_str(f"step {state.step}, loss {row['loss']:.3f}", refresh=False)
                bar.update(self.done - bar.n)
                answers = [f(Fit(self.stepper.model, state.history)) for f in plan.callbacks]
                if self.stepper.agree(sum(a is True or a is np.True_ for a in answers))[0]:
                    return "callback"
            if stop:
                return "interrupted"
            if state.seconds - saved >= plan.checkpoint_every:
                self._save()
                saved = state.seconds
        return "finished"

    def _count(self, loss: float, group: list[Batch]) -> None:
        if not (math.isfinite(loss) or self.state.failures):
            for batch in group:  # Unlike a compiled step, this raises for a value that is bad.
                self.plan.explain(self.stepper.model, batch)
        self.state.step += 1
        self.state.failures = 0 if math.isfinite(loss) else self.state.failures + 1
        self.state.losses += [loss] * math.isfinite(loss)
        if self.state.failures >= MOST_FAILURES:
            self.state.failures = 0
            raise FloatingPointError(
                f"The loss or its gradient was not finite for {MOST_FAILURES} steps in a row, up "
                f"to step {self.state.step}. Those steps changed no weight. Scale the values to "
                "about unit size, or lower the rate."
            )

    def _validation_is_due(self) -> bool:
        if self.plan.valid_every:
            return self.state.step % self.plan.valid_every == 0
        return self.done * VALIDATIONS >= self.state.validations + 1

    def _log(self, factor: float, validate: bool) -> dict[str, float]:
        state = self.state
        loss = statistics.fmean(state.losses) if state.losses else math.nan
        row = {"step": state.step, "seconds": state.seconds, "loss": loss, "rate": factor}
        if validate:
            row["valid"] = self._validation_loss()
            state.validations = max(state.validations + 1, int(self.done * VALIDATIONS))
            state.stale = 0 if self._keep_if_best(row["valid"]) else state.stale + 1
        state.losses = []
        state.history.append(row)
        return row

    def _validation_loss(self) -> float:
        batches = self.plan.valid
        losses = [self.stepper.loss(batch, mix(self.state.seed)) for batch in batches]
        return self.stepper.agree(statistics.fmean(losses, list(map(_size, batches))))[0]

    def _keep_if_best(self, loss: float) -> bool:
        better = math.isfinite(loss) and (self.state.best is None or loss < self.state.best)
        if better:
            self.state.best, self.best = loss, snapshot(self.stepper.model)
        return better

    def _save(self) -> None:
        if self.plan.checkpoint is not None and self.chief:
            write_checkpoint(self.plan.checkpoint, self.stepper, self.state, self.best)


def _size(batch: Batch) -> int:
    """Counts the tasks of a batch, along its first axis."""
    values = getattr(batch.yt, "elements", [batch.yt])[0]
    return len(getattr(values, "y", values))


@contextlib.contextmanager
def _interrupt_between_steps() -> Iterator[list[int]]:
    """Notes a first Ctrl-C, so that no update is cut in half. A second one interrupts."""
    received: list[int] = []

    def note(number: int, frame: Any) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)

    if threading.current_thread() is not threading.main_thread():
        yield received
        return
    before = signal.signal(signal.SIGINT, note)
    try:
        yield received
    finally:
        signal.signal(signal.SIGINT, before)
