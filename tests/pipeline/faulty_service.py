"""`python -m tests.pipeline.faulty_service NAME FAULT`: a stream service with a fault put in."""

import errno
import importlib
import itertools
import os
import sys

from faust.transport.consumer import Consumer

from bandwatch.messaging import triage
from bandwatch.serving.launch import run_service
from bandwatch.serving.settings import load_settings

name, fault = sys.argv[1:]
service = importlib.import_module(f"bandwatch_services.{name}")
calls = itertools.count(1)
stage, deliver = getattr(service, name), Consumer.getmany


def faulty(item, *others):
    if fault == "tally":
        others[1].artefacts["IQ image"] += 2
        others[1].overflow += 3
        return []
    if fault == "bug":
        if item.first_sample == 0:
            raise IndexError("a bug that only one block trips")
    elif next(calls) >= 5:
        if fault == "disk":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        raise RuntimeError("the stage broke")
    return stage(item, *others)


async def skipping(consumer, timeout):
    async for delivery in deliver(consumer, timeout):
        if next(calls) != 5:
            yield delivery


triage.MAX_HELD_RECORDS = 10
if fault == "skip":
    Consumer.getmany = skipping
else:
    setattr(service, name, faulty)
run_service(service.main, load_settings())
