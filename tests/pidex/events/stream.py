"""One pipeline's event file, and the runs that its rows lead to."""

import uuid

from tests.support.waiting import until


class Stream:
    def __init__(self, pidexd, project, path=None):
        self.pidexd = pidexd
        self.project = project
        self.id = f"p-{uuid.uuid4().hex[:8]}"
        self.path = path or pidexd.state / f"pipeline-events/{self.id}/{self.id}.jsonl"

    def row(self, event_type, actor="orchestrator", **fields):
        return self.pidexd.row(self.project, event_type, actor, **{"pipeline_id": self.id} | fields)

    def trigger(self, name, **fields):
        """A row whose run carries the name, and is skipped at once, so that it joins no other."""
        metadata = {"trigger": "after-plan", "plan_key": name, "task": "quick"}
        return self.row("parallel_trigger", metadata=metadata, **fields)

    def append(self, text):
        self.pidexd.append(text, self.path)

    def emit(self, event_type, actor="orchestrator", **fields):
        self.append(self.row(event_type, actor, **fields))

    def started(self, actor, **fields):
        self.emit("pipeline_stage_started", actor, **fields)

    def completed(self, actor, artifact=None, **fields):
        fields.setdefault("metadata", artifact and {"context_file": artifact})
        self.emit("pipeline_stage_completed", actor, **fields)

    def runs(self, pipeline_id=None):
        """Oldest first."""
        return [run for run in self.pidexd.runs() if run["pipeline_id"] == (pipeline_id or self.id)]

    def until_runs(self, number):
        return until(lambda: len(runs := self.runs()) >= number and runs, f"{number} runs")

    def settled(self, encoding="utf-8"):
        """The runs, once every row so far has been acted on: a file's rows act in order."""
        marker = f"marker-{uuid.uuid4().hex}"
        self.append(self.trigger("marker", pipeline_id=marker).encode(encoding))
        until(lambda: self.runs(marker), "the rows to be read")
        return self.runs()

    def names(self, encoding="utf-8"):
        return [run["plan_key"] for run in self.settled(encoding)]

    def logged(self, event):
        entries = self.pidexd.log()
        return [e for e in entries if e["event"] == event and e.get("file") == str(self.path)]
