"""/metrics. All but the webhooks' figures come from the database, and cover all workers."""

from collections.abc import Iterator
from typing import get_args

import sqlalchemy as sa
from prometheus_client import CollectorRegistry, Histogram, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from mincontext_core.frontends.service.config import Config
from mincontext_core.frontends.service.database import workers
from mincontext_core.frontends.service.job import JobOutcome, JobStatus
from mincontext_core.frontends.service.spending import spent, today
from mincontext_core.frontends.service.store import Store


class Metrics:
    def __init__(self, store: Store, config: Config) -> None:
        self._store, self._config, self._registry = store, config, CollectorRegistry()
        self.webhooks = Histogram(
            "mincontext_webhook_seconds",
            "Time to answer a webhook, in this process.",
            ["platform", "result"],
            buckets=(0.01, 0.05, 0.25, 1, 5),
            registry=self._registry,
        )
        self._registry.register(self)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        for name, column, values in (
            ("mincontext_jobs", "status", get_args(JobStatus)),
            ("mincontext_job_outcomes", "outcome", get_args(JobOutcome)),
        ):
            counts = self._store.count_by(column)
            family = GaugeMetricFamily(name, f"Jobs that are kept, by {column}.", labels=[column])
            for value in values:
                family.add_metric([value], counts.get(value, 0))
            yield family
        database = self._store.database
        ever, day = spent(database), spent(database, today())
        for name, meaning, amount in (
            ("model_calls", "Replies paid for.", ever.calls),
            ("prompt_tokens", "Prompt tokens paid for.", ever.prompt_tokens),
            ("completion_tokens", "Completion tokens paid for.", ever.completion_tokens),
            ("cost_usd", "Dollars spent on models with a known price.", ever.usd or 0),
        ):
            yield CounterMetricFamily(f"mincontext_{name}", meaning, amount)
        is_alive = workers.c.seen_at >= database.clock() - self._config.worker_timeout_seconds
        for name, meaning, amount in (
            ("today_model_calls", "Replies paid for since 00:00 UTC.", day.calls),
            ("today_cost_usd", "Dollars spent since 00:00 UTC.", day.usd or 0),
            (
                "workers",
                "Live workers.",
                database.value(sa.select(sa.func.count()).where(is_alive)),
            ),
        ):
            yield GaugeMetricFamily(f"mincontext_{name}", meaning, amount)
