"""A job that only fits. It reads the scan where it lies, and writes nothing."""

from smapdask.job.plan import make_plan
from smapdask.job.steering import Steered
from smapdask.job.steps import Request, fit_model
from smapdask.runtime.held import Held
from smapdask.runtime.machine import worker_threads
from smapdask.runtime.progress import Progress
from smapdask.runtime.runner import Runner


def fit_alone(request: Request, progress: Progress) -> Steered:
    """On this machine's threads: a sample is too small to be worth a cluster."""
    plan = make_plan(request.scan, request.options, worker_threads(None, request.options.workers))
    runner = Runner(
        plan.threads,
        progress=progress,
        task_bytes=plan.task_bytes,
        window_bytes=plan.window_bytes,
        held=Held(plan.held_bytes),
    )
    return fit_model(runner, request)
