"""The sides of a comparison, and both ends of the pipe to the process that runs one.

A script starts with its side and its job as a literal on the command line. It answers in lines
of JSON.
"""

import ast
import contextlib
import faulthandler
import importlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from frameworks import FRAMEWORKS

OURS, PEER, DL4BI = "ours", "0.2.7", "dl4bi"
WORKER = "--worker"
PATIENCE = 30  # Seconds.


class SideError(Exception):
    """The process of a side ended without an answer. ``log`` has what it printed."""

    def __init__(self, message, log=""):
        super().__init__(message)
        self.log = log


@dataclass(frozen=True)
class Side:
    """A package on a backend, and the interpreter that has it."""

    package: str
    backend: str
    python: str = sys.executable
    device: str = "cpu"
    compiled: bool = False

    def __str__(self):
        return self.backend if self.package == OURS else f"{self.package} on {self.backend}"

    def framework(self):
        return FRAMEWORKS[self.backend](self.device, self.compiled)

    def library(self):
        """Imports ``neuralprocesses``, which is the name of both this package and its peer."""
        nps = importlib.import_module(f"neuralprocesses.{self.backend}")
        if hasattr(nps, "fit") != (self.package == OURS):
            raise ImportError(f"{self} has the wrong neuralprocesses: {nps.__file__}")
        if self.package == PEER and self.device != "cpu":
            importlib.import_module("lab").set_global_device(self.device)
        return nps

    def environment(self):
        variables = os.environ | {"JAX_PLATFORMS": self.device}
        variables["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The sides share a GPU.
        if self.device == "cpu":
            variables["CUDA_VISIBLE_DEVICES"] = ""
        if self.package != OURS:
            variables.pop("PYTHONPATH", None)  # It could put this package in the peer's place.
        return variables

    @contextlib.contextmanager
    def process(self, script, **job):
        """Starts a script, and yields a function that sends it a line and reads its answer."""
        command = [self.python, Path(__file__).with_name(script), WORKER, repr((asdict(self), job))]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            try:
                child = subprocess.Popen(command, stderr=log, env=self.environment(), **pipes)
            except OSError as error:
                raise SideError(str(error)) from error

            def ask(request=None):
                time.sleep(0.1)  # The threads of the last process stop spinning.
                with contextlib.suppress(BrokenPipeError):
                    print(json.dumps(request), file=child.stdin, flush=True)
                if line := child.stdout.readline():
                    answer = json.loads(line)
                    if "error" not in answer:
                        return answer
                reason = answer["error"] if line else f"exit status {child.wait()}"
                log.seek(0)
                raise SideError(reason, log.read())

            try:
                yield ask
            finally:
                child.kill()
                with contextlib.suppress(BrokenPipeError):
                    child.communicate()

    def run(self, script, **job):
        """Runs a script in a fresh process, for one answer."""
        with self.process(script, **job) as ask:
            return ask()


def describe(error):
    """Puts an exception on one line that fits in a table."""
    return " ".join(f"{type(error).__name__}: {error}".replace("|", "/").split())[:160]


def is_worker():
    return sys.argv[1:2] == [WORKER]


def serve(start):
    """Calls ``start(side, **job)``, and answers each request with the function that it returns."""
    answers, busy = os.fdopen(os.dup(1), "w"), threading.Event()
    os.dup2(2, 1)  # Whatever a library prints goes to the log.

    def send(answer):
        print(json.dumps(answer), file=answers, flush=True)

    def end_if_deadlocked():
        idle = 0
        while idle < PATIENCE:
            busy.wait()
            before = time.process_time()
            time.sleep(1)
            idle = idle + 1 if busy.is_set() and time.process_time() - before < 0.005 else 0
        faulthandler.dump_traceback()
        send({"error": f"deadlocked: it did no work for {PATIENCE} s"})
        os._exit(1)

    threading.Thread(target=end_if_deadlocked, daemon=True).start()
    side, job = ast.literal_eval(sys.argv[-1])
    try:
        answer = start(Side(**side), **job)
        for line in sys.stdin:
            busy.set()
            result = answer(json.loads(line))
            busy.clear()
            send(result)
    except Exception as error:
        sys.excepthook(*sys.exc_info())
        send({"error": describe(error)})
        sys.exit(1)
