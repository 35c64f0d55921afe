"""Serves a pipeline as a Prefect 3 deployment. It needs the prefect extra.

prefect server start --host 127.0.0.1
PREFECT_API_URL=http://127.0.0.1:4200/api python prefect_flow.py basic.yaml
"""

import argparse
from pathlib import Path

from prefect import flow, get_run_logger
from prefect.artifacts import create_table_artifact
from prefect.states import Completed, Failed, State

from smapdask.batch.series import run_pipeline
from smapdask.runtime.progress import Progress


class Logged(Progress):
    def __init__(self) -> None:
        self.logger = get_run_logger()  # notes also come from threads outside the flow's context

    def note(self, message: str) -> None:
        self.logger.info(message)


@flow(name="smapdask")
def segment_new_scans(pipeline: str) -> State:
    run = run_pipeline(pipeline, progress=Logged())
    if run.busy:
        return Completed(message="Another run is at work.")
    if run.items:
        create_table_artifact(run.summary()["scans"], key="scans")
    if run.faults:
        return Failed(message="\n".join(f"{item.label}: {item.reason}" for item in run.faults))
    return Completed()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Run a pipeline on a schedule.")
    parser.add_argument("pipeline", type=Path)
    parser.add_argument("--cron", default="*/15 * * * *", help="default: %(default)s")
    arguments = parser.parse_args()
    segment_new_scans.serve(
        name=arguments.pipeline.stem,
        cron=arguments.cron,
        parameters={"pipeline": str(arguments.pipeline.absolute())},
        limit=1,
    )
