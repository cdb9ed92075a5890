"""Classifies on the sensor, with whichever model is live on the server."""

import shutil
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, unquote

from bandwatch.analysis import Block, analyse
from bandwatch.client import Config
from bandwatch.client.sensors import fetch_bundle
from bandwatch.detection.iq.detector import warm_up
from bandwatch.errors import BandwatchError
from bandwatch.messaging.codec import MAX_EDGE_RESULTS, encode_edge_results
from bandwatch.models.bundle import Bundle, open_bundle, write_bundle
from bandwatch.models.model import Model
from bandwatch.models.store import DEFAULT_MODELS, check_front_end
from bandwatch.results import Result, Tally
from bandwatch.sensor.health import Health

_RETRY_S = 30
_OVERFLOW, _OVERFLOW_SHOWN_S = "blocks hold too many signals, and the weakest are left out", 60


class Edge:
    """Until the server has answered, it runs the model that it last fetched, or the shipped one."""

    def __init__(self, config: Config, health: Health, kind: str, folder: Path | None) -> None:
        self._config, self._health, self._kind = config, health, kind
        self._folder = folder and folder / kind
        self.model = self._kept_model() or Model(open_bundle(DEFAULT_MODELS[kind]))
        if kind == "iq":
            warm_up()
        self._wanted = self.model.id
        self._has_news = threading.Event()
        self.tally, self._overflow_until_s = Tally(), 0.0

    def _kept_model(self) -> Model | None:
        for folder in self._folder.glob("[!.]*") if self._folder else ():
            with suppress(BandwatchError, OSError):
                return _loaded(replace(open_bundle(folder), id=unquote(folder.name)))
        return None

    def want(self, live_ids: Mapping[str, str]) -> None:
        if (wanted := live_ids.get(self._kind, self._wanted)) != self._wanted:
            self._wanted = wanted
            self._has_news.set()

    def catch_up(self) -> None:
        """Fetch and load the model that is wanted. If that raises, the old one goes on."""
        if (wanted := self._wanted) != self.model.id:
            bundle = fetch_bundle(self._config, wanted)
            self.model = _loaded(bundle)
            self._health.notify(f"now classifying with {wanted}")
            self._keep(bundle)
        self._health.set_problem("model", "")

    def _keep(self, bundle: Bundle) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
            with suppress(OSError, BandwatchError):  # it is only needed to start during an outage
                self._folder.mkdir(parents=True)
                write_bundle(bundle, self._folder / quote(bundle.id, safe=""))

    def follow(self) -> None:
        """From now on, catch up on a thread."""
        threading.Thread(target=self._follow, daemon=True).start()

    def _follow(self) -> None:
        while True:
            self._has_news.clear()
            try:
                self.catch_up()
                self._has_news.wait()
            except BandwatchError as error:
                self._health.set_problem("model", f"{self.model.id} stays in use: {error}")
                self._has_news.wait(_RETRY_S)

    def _analyse(self, block: Block) -> list[Result]:
        overflow = self.tally.overflow
        results = analyse(block, self.model, tally=self.tally)
        if self.tally.overflow > overflow:
            self._overflow_until_s = time.monotonic() + _OVERFLOW_SHOWN_S
        is_recent = time.monotonic() < self._overflow_until_s
        self._health.set_problem("overflow", _OVERFLOW if is_recent else "")
        return results

    def records(self, blocks: Iterable[Block], with_excerpts: bool) -> Iterator[bytes]:
        for block in blocks:
            results = self._analyse(block)
            if not with_excerpts:
                results = [_without_excerpt(result) for result in results]
            for start in range(0, len(results), MAX_EDGE_RESULTS):
                yield encode_edge_results(results[start : start + MAX_EDGE_RESULTS])


def _loaded(bundle: Bundle) -> Model:
    model = Model(bundle)
    check_front_end(model)
    return model


def _without_excerpt(result: Result) -> Result:
    bare = replace(result.emission, excerpt=b"", excerpt_rate_hz=0.0, evidence=b"")
    return replace(result, emission=bare)
