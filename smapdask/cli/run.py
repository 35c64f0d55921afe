"""`smapdask run`."""

from collections import Counter
from json import dumps

from smapdask.batch.scans import State
from smapdask.batch.series import Run, run_pipeline
from smapdask.cli import display


def main(pipeline: str, dry_run: bool, json: bool) -> int:
    with display.progress_bars() as progress:
        run = run_pipeline(pipeline, dry_run, progress)
    if json:
        print(dumps(run.summary()))
    else:
        _print_states(run)
    # Standard error is what cron mails and journals flag.
    for item in run.faults:
        progress.note(f"smapdask: {item.label}: {item.reason}")
    for path in run.table.locked:
        progress.note(f"{path} is open in another program, so the next run brings it up to date.")
    return 1 if run.faults and not dry_run else 0


def _print_states(run: Run) -> None:
    show = display.console().print
    if run.busy:
        return show("Another run of this pipeline is at work, so this one does nothing.")
    if not run.items:
        return show("No scan matches the inputs.")
    for item in run.items:
        if item.state is State.FINISHED and not (item.reason or run.dry_run):
            continue
        detail = "" if item in run.faults else item.reason
        if summary := run.table.summary(item):
            shares = ", ".join(f"{fraction:.2%}" for fraction in summary["fractions"])
            detail = f"{shares}  {detail}"
        elif item.state is State.NEW:
            detail = f"would write {item.output}  {detail}"
        show(f"{item.state:<10} {item.label}  {detail}".rstrip().encode(errors="replace").decode())
    counts = Counter(item.state for item in run.items)
    line = ", ".join(f"{counts[state]} {state}" for state in State if counts[state])
    if run.dry_run:
        line += ". Nothing was written"
    elif run.table.path and run.table.path not in run.table.locked:
        listed = counts[State.FINISHED] + counts[State.SEGMENTED]
        line += f". {run.table.path} holds {listed} of them"
    show(f"{line}.")
    if run.table.page and not run.dry_run:
        show(f"Fractions against time: {run.table.page}")
