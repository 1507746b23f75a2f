"""What the host tells Prometheus. No label holds a session's name or anyone's text."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from turnlog.host.live import LiveSessions


class Metrics(Collector):
    def __init__(self, sessions: LiveSessions) -> None:
        self._sessions = sessions
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)
        self._answers = Histogram(
            "turnlog_http_seconds",
            "Time to the start of each response.",
            ["method", "route", "status"],
            registry=self._registry,
        )

    def answered(self, method: str, route: str, status: int, seconds: float) -> None:
        self._answers.labels(method, route, status).observe(seconds)

    def exposition(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        live = self._sessions.open.values()
        yield GaugeMetricFamily("turnlog_sessions_open", "Sessions in memory.", len(live))
        running = sum(session.running for session in live)
        yield GaugeMetricFamily(
            "turnlog_sessions_running", "Sessions with a turn under way.", running
        )
        events = CounterMetricFamily(
            "turnlog_events", "Events logged during runs.", labels=["type"]
        )
        for event_type, count in self._sessions.events.items():
            events.add_metric([event_type], count)
        yield events
