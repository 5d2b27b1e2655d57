"""Prometheus metrics. They are totals: no label names a token, a file or a job."""

from collections.abc import Iterator
from http import HTTPMethod
from time import perf_counter
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lathe.service.records import JobState
from lathe.service.state import Service

_BUCKETS = (0.001, 0.005, 0.025, 0.05, 0.1, 0.2, 0.5, 1, 5, 30, 300)


class _Readings(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        service, counts = self._service, self._service.store.job_counts()
        jobs = GaugeMetricFamily("lathe_jobs", "Jobs that are kept", labels=["state"])
        for state in get_args(JobState):
            jobs.add_metric([state], counts.get(state, 0))
        queued = GaugeMetricFamily("lathe_queued_requests", "Requests that wait or run", labels=["lane"])
        for name in service.pools.keys() - {"jobs"}:
            queued.add_metric([name], service.pools[name].admitted.total())
        cache = CounterMetricFamily("lathe_optimize_cache", "Lookups in the cache of optima", labels=["result"])
        cache.add_metric(["hit"], service.optima.hits)
        cache.add_metric(["miss"], service.optima.misses)
        yield from (jobs, queued, cache)
        yield GaugeMetricFamily("lathe_stored_bytes", "Programs, keys and jobs", service.store.stored_bytes())


def registry_of(service: Service) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_Readings(service))
    ProcessCollector(registry=registry)
    return registry


class Meter:
    """Counts and times requests, by the template of their route."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app, labels = app, ["method", "route"]
        self._count = Counter("lathe_requests", "Requests answered", [*labels, "status"], registry=registry)
        self._time = Histogram("lathe_request_seconds", "Time to answer", labels, registry=registry, buckets=_BUCKETS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, status = perf_counter(), 500

        async def send_noted(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self._app(scope, receive, send_noted)
        finally:
            method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
            route = getattr(scope.get("route"), "path", "other")
            self._count.labels(method, route, status).inc()
            self._time.labels(method, route).observe(perf_counter() - start)
