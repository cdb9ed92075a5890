"""`python -m tests.pipeline.faulty_service NAME FAULT`: a stream that fails at its 5th record."""

import importlib
import itertools
import sys

from faust.transport.consumer import Consumer

from bandwatch.serving.launch import run_service
from bandwatch.serving.settings import load_settings

name, fault = sys.argv[1:]
service = importlib.import_module(f"bandwatch_services.{name}")
calls = itertools.count(1)
stage, deliver = getattr(service, name), Consumer.getmany


def raising(*arguments):
    if next(calls) == 5:
        raise RuntimeError("the stage broke")
    return stage(*arguments)


async def skipping(consumer, timeout):
    async for delivery in deliver(consumer, timeout):
        if next(calls) != 5:
            yield delivery


if fault == "raise":
    setattr(service, name, raising)
else:
    Consumer.getmany = skipping
run_service(service.main, load_settings())
