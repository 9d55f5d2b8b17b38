"""What /metrics reports, in Prometheus's format. No label holds anything that a client wrote."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector, generate_latest

from askfirst.answering.answerer import SavedAnswerer
from askfirst.data import labels_in
from askfirst.data.kinds.fields import values_in
from askfirst.records import tasks_asking
from askfirst.records.answer import Answer
from askfirst.serve.versions import Versions

_SHARES = (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


class Metrics:
    """One server's counters."""

    def __init__(self, versions: Versions) -> None:
        self._versions, self._registry = versions, CollectorRegistry()
        ours = self._registry
        ProcessCollector(registry=ours)
        self.requests = Counter("askfirst_requests", "Requests.", ["path", "status"], registry=ours)
        self.seconds = Histogram("askfirst_request_seconds", "The time to a reply.", ["path"], registry=ours)
        sizes = [2**power for power in range(9)]
        self.batch_size = Histogram("askfirst_batch_texts", "Texts in a pass.", buckets=sizes, registry=ours)
        self.waiting = Gauge("askfirst_waiting_texts", "Texts accepted and not yet answered.", registry=ours)
        stale = Gauge("askfirst_stale", "1 while the folder's newest version cannot be loaded.", registry=ours)
        stale.set_function(lambda: versions.problem is not None)
        by_task = {"labelnames": ["task"], "buckets": _SHARES, "registry": ours}
        self._confidence = Histogram("askfirst_confidence", "The answers' confidence.", **by_task)  # type: ignore[arg-type]
        self._familiarity = Histogram("askfirst_familiarity", "The texts' familiarity.", **by_task)  # type: ignore[arg-type]
        self._answers = Counter("askfirst_answers", "Answers, by label or field.", ["task", "label"], registry=ours)
        self._model = Info("askfirst_model", "The version that is served.", registry=ours)

    def count(self, answerer: SavedAnswerer, found: Answer) -> None:
        """Count an answer under the task that has its label, and else under the first that asks its question."""
        tasks = tasks_asking(found.question, answerer.history.tasks)
        answer, kind = found.answer or "", tasks[0].answer_kind if tasks else "text"
        given = labels_in(answer) if kind == "set" else list(values_in(answer)) if kind == "record" else [answer]
        owners = [next(((task.name, one) for task in tasks if one in task.all_labels), None) for one in given]
        unnamed = tasks[0].name if tasks else "", "(withheld)" if found.answer is None else "(other)"
        for task, label in (counted := list(filter(None, owners)) or [unnamed]):
            self._answers.labels(task, label).inc()
        self._confidence.labels(counted[0][0]).observe(found.confidence)
        if found.familiarity is not None:
            self._familiarity.labels(counted[0][0]).observe(found.familiarity)

    def text(self) -> bytes:
        if current := self._versions.current:
            self._model.info({"version": str(current.version)})
        return generate_latest(self._registry)
