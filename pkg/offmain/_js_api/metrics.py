"""Formats `Stats` and `TaskMetric` as JSON, with JavaScript's names and milliseconds."""

import json
from dataclasses import fields, is_dataclass
from typing import Any

_DURATION_FIELDS = frozenset({"p50", "p95", "p99", "queue_delay", "worker_duration", "end_to_end"})


def format_metrics(record: object) -> str:
    return json.dumps(record, default=_convert_record)


def _convert_record(record: Any) -> dict[str, Any]:
    if not is_dataclass(record):
        return dict(record)
    converted = {}
    for field in fields(record):
        first_word, *other_words = field.name.split("_")
        name, value = first_word + "".join(map(str.title, other_words)), getattr(record, field.name)
        if field.name in _DURATION_FIELDS:
            name, value = f"{name}Ms", value * 1000
        converted[name] = value
    return converted
