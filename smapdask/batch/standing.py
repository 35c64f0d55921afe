"""Decides whether a result still stands for its scan and the pipeline's options."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from smapdask.batch.pipeline import Pipeline
from smapdask.batch.records import Record, Records, identity
from smapdask.batch.scans import Item, State, find_scans, in_order, is_complete
from smapdask.batch.series_model import SeriesModel, differences
from smapdask.errors import InputError
from smapdask.io.destination import PUBLISHING, partial_of
from smapdask.io.layout import SUMMARY, folder_of
from smapdask.io.places import files_under

UNCHECKED = "this pipeline did not make the result, so its options are not known"


@dataclass
class Standing:
    pipeline: Pipeline
    records: Records

    @cached_property
    def options(self) -> dict[str, Any]:
        """What decides a result, apart from the content of files, as a record gives it back."""
        pipeline = self.pipeline
        options = pipeline.options.deciding() | dict.fromkeys(pipeline.guides, "file")
        options |= {"mask": pipeline.mask_keyword} if pipeline.mask_keyword else {}
        options |= {"series-model": True} if pipeline.series_model else {}
        return dict(json.loads(json.dumps(options)))

    @cached_property
    def model(self) -> SeriesModel | None:
        path = self.pipeline.series_model
        return SeriesModel(path, self.options, self.records) if path else None

    @cached_property
    def known(self) -> dict[str, Record]:
        return {self.pipeline.label(record.fields): record for record in self.records.scans()}

    def survey(self) -> list[Item]:
        """Every scan, and every result whose scan has been taken away."""
        items, model = find_scans(self.pipeline), self.model
        for label in self.known.keys() - {item.label for item in items}:
            item = Item.of(self.pipeline, self.known[label].fields, None)
            items += [item] if is_complete(item.output) and not self.known[label].renamed else []
        items.sort(key=in_order)
        for item in items:
            try:
                if item.state is State.NEW and is_complete(item.output):
                    self._judge(item, self.known.get(item.label), model)
            except (InputError, OSError) as error:
                item.mark(State.FAILED, str(error))
        for item in [each for each in items if each.path]:
            if (
                item.state is State.FINISHED
                and (record := self.known.get(item.label))
                and record.renamed
            ):
                record.renamed = False  # it has its old name again
                self.records.save(item.label, record)
                self.drop_former_names(record, items)
        return items

    def drop_former_names(self, record: Record, items: list[Item]) -> None:
        """A scan that came as one just like it went was renamed. Its old result stays."""
        scan = record.inputs["scan"]
        for gone in [other for other in items if not other.path]:
            earlier = self.known[gone.label]
            if (earlier.inputs["scan"].content, earlier.inputs["scan"].times) == (
                scan.content,
                scan.times,
            ):
                earlier.renamed = True
                self.records.save(gone.label, earlier)
                items.remove(gone)

    def _judge(self, item: Item, record: Record | None, model: SeriesModel | None) -> None:
        if item.path and (partial_of(item.output) / PUBLISHING).exists():
            return  # `segment` finishes putting it in place
        found = identity(item.output)
        problem: str | None
        if record and found == record.replaces:
            problem, item.replace = "a run had begun to replace the result", record.premature
        elif record and record.result in (found, None):
            problem = self._change(item, record)
            if not problem and record.result is None:  # the run was killed as it ended
                if model and not model.identity:
                    model.take_from(item.output)
                record.result, record.replaces, record.premature = found, None, False
                self.records.save(item.label, record)
        else:
            record = None
            problem = UNCHECKED if self.pipeline.options.overwrite else _newer_input(item)
        if not problem and model and not model.gave(item.output):
            problem = f"the result was not made with the model that is now at {model.path}"
        if not problem:
            item.mark(State.FINISHED, "" if record else UNCHECKED)
        elif not item.path:
            item.mark(State.OUTDATED, f"{problem}, and the scan is gone: move {item.output} away")
        elif item.replace or self.pipeline.options.overwrite:
            item.replace, item.reason = True, f"{problem}; it is replaced"
        else:
            fix = f"delete {item.output}, or set `overwrite: true` under segment"
            item.mark(State.OUTDATED, f"{problem}: {fix}")

    def _change(self, item: Item, record: Record) -> str | None:
        if record.options != self.options:
            return f"the result was made with another {differences(record.options, self.options)}"
        renewed = dict(record.inputs)
        for role, path in item.inputs.items():
            if not path.exists():
                continue  # taken away, which does not make the result wrong
            if not (now := record.inputs[role].renewed(path)):
                return f"the {role} has changed since the result was made"
            renewed[role] = now
        if renewed != record.inputs:
            record.inputs = renewed  # so that it is not read again
            self.records.save(item.label, record)
        return None


def _newer_input(item: Item) -> str | None:
    (summary,) = files_under(folder_of(item.output) / SUMMARY)
    for role, path in item.inputs.items():
        if any(file.modified > summary.modified for file in files_under(path)):
            return f"the {role} is newer than the result"
    return None
