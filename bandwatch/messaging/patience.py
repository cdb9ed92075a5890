"""Waiting out a broker that is away."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from aiokafka.errors import KafkaError, KafkaTimeoutError
from faust.exceptions import ProducerSendError

from bandwatch.messaging.cluster import BrokerError
from bandwatch.messaging.stalls import waiting_for

T = TypeVar("T")

RETRY_PAUSE_S = 0.5


async def patiently(attempt: Callable[[], Awaitable[T]]) -> T:
    """Try until Kafka is back. What it refuses for good is raised."""
    try:
        return await attempt()
    except Exception as error:
        if not _may_pass(error):
            raise
        with waiting_for(f"Kafka: {error}"):
            while True:
                await asyncio.sleep(RETRY_PAUSE_S)
                try:
                    return await attempt()
                except Exception as again:
                    if not _may_pass(again):
                        raise


def _may_pass(error: Exception) -> bool:
    cause = error.__cause__ if isinstance(error, ProducerSendError) else error
    is_retriable = isinstance(cause, KafkaError) and bool(cause.retriable)
    return is_retriable or isinstance(cause, BrokerError | KafkaTimeoutError)
