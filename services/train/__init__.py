"""Train: keeps the labels, refits the live models to them, and says which models are live."""

from functools import partial
from typing import NoReturn

from bandwatch.labels.book import LabelBook
from bandwatch.labels.stored import sample_of_results, wait_for_history
from bandwatch.messaging.mirror import Mirror
from bandwatch.messaging.topics import LABELLED
from bandwatch.refit.api import Training
from bandwatch.refit.registry import Registry
from bandwatch.refit.trainer import Trainer
from bandwatch.serving.live_models import LiveModels
from bandwatch.serving.service import Service
from bandwatch.serving.settings import Settings
from bandwatch.v1.training_pb2_grpc import add_TrainingServicer_to_server


def main(settings: Settings) -> NoReturn:
    service, peers = Service("train", settings), settings.peers()
    live = LiveModels(service.cluster, settings, service.report_warning)
    book = LabelBook(partial(Mirror, service.cluster, LABELLED), live.names)
    registry = Registry(service.cluster, live)
    trainer = Trainer(book, live, registry, partial(sample_of_results, peers))
    add_TrainingServicer_to_server(Training(book, live, registry, trainer, peers), service.server)
    service.describe = live.status
    service.start("Training")
    service.ready()
    trainer.catch_up(partial(wait_for_history, peers))
    if settings.refit_interval_s:
        trainer.refit_every(settings.refit_interval_s)
    service.wait()
