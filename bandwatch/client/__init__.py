"""Talks to a deployment. It needs only the base install."""

from bandwatch.client.calls import classify_blocks, is_drained, list_results, service_status
from bandwatch.client.channel import ServiceError
from bandwatch.client.config import Config, load_config

__all__ = [
    "Config",
    "ServiceError",
    "classify_blocks",
    "is_drained",
    "list_results",
    "load_config",
    "service_status",
]
