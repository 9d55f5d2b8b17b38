"""What /metrics reports, in Prometheus's format. No label holds anything that a user wrote."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector, generate_latest

from askfirst.serve.versions import Versions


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
        self._model = Info("askfirst_model", "The version that is served.", registry=ours)

    def text(self) -> bytes:
        if current := self._versions.current:
            self._model.info({"version": str(current.version)})
        return generate_latest(self._registry)
