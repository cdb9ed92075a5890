"""The page's JSON API. Each route calls the gRPC API as the user, which decides what is allowed."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import anyio
import grpc
from google.protobuf import json_format
from google.protobuf.message import Message
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from bandwatch.client import ServiceError, classify_blocks, history, list_results, sensors
from bandwatch.client.query import build_query
from bandwatch.client.training import training
from bandwatch.console import downloads, pictures, recordings, uploads
from bandwatch.console.pictures import Json
from bandwatch.console.rows import latest_rows
from bandwatch.console.users import config_of, grant_of
from bandwatch.errors import BandwatchError
from bandwatch.messaging.codec import result_from
from bandwatch.output.listing import whole_emissions
from bandwatch.recordings import ReaderOptions
from bandwatch.recordings.encodings import parse_encoding
from bandwatch.units import parse_hz
from bandwatch.v1 import access_pb2, training_pb2
from bandwatch.v1 import services_pb2 as api

T = TypeVar("T")

LISTED_RESULTS, MAPPED_RESULTS = 100, 3000
_FILTERS = ("sensor", "label", "band", "since", "until", "confidence")
_TIMEOUT_S, _REFIT_TIMEOUT_S = 60, 3600
_MAX_REQUEST_BYTES = 2**18
# The methods of Training that the page calls, each with its request as JSON.
_TRAINING_REQUESTS: dict[str, type[Message]] = {
    "LabelResults": training_pb2.LabelResultsRequest,
    "ListModels": training_pb2.ListModelsRequest,
    "ListNames": training_pb2.ListNamesRequest,
    "ListVerdicts": training_pb2.ListVerdictsRequest,
    "Promote": training_pb2.PromoteRequest,
    "Refit": training_pb2.RefitRequest,
    "Rollback": training_pb2.RollbackRequest,
    "Undo": training_pb2.UndoRequest,
}


def session(request: Request) -> Response:
    grant = grant_of(config_of(request))
    return JSONResponse(
        {
            "name": grant.name,
            "is_operator": grant.role == access_pb2.OPERATOR,
            "max_upload_bytes": uploads.MAX_UPLOAD_BYTES,
        }
    )


def emissions(request: Request) -> Response:
    """A page of whole emissions, the latest first; no rows if nothing matches past `after`."""
    config, query = config_of(request), _query(request)
    if query.after and not (news := history.newest_results(config, query, 1)).results:
        return JSONResponse({"after": news.newest})
    query.after = 0
    page = history.newest_results(config, query, LISTED_RESULTS)
    rows = latest_rows([result_from(result) for result in page.results])
    return JSONResponse(
        {"rows": rows, "before": page.cursor if page.more else None, "after": page.newest}
    )


def emissions_csv(request: Request) -> Response:
    pages = list_results(config_of(request), _query(request))
    first = next(pages)  # so that a refusal comes as one, not as half a file
    chunks = downloads.csv_chunks(whole_emissions(itertools.chain([first], pages)))
    return StreamingResponse(chunks, media_type="text/csv")


def marks(request: Request) -> Response:
    config, query = config_of(request), _query(request)
    page = history.newest_results(config, query, MAPPED_RESULTS)
    band_hz = [query.low_hz, query.high_hz] if query.low_hz < query.high_hz else None
    boxes = [pictures.mark(result_from(result)) for result in reversed(page.results)]
    return JSONResponse(
        {"marks": boxes, "after": page.newest, "limit": MAPPED_RESULTS, "band_hz": band_hz}
    )


def spectra(request: Request) -> Response:
    config, query = config_of(request), _query(request)
    near_hz = (query.low_hz + query.high_hz) / 2 if query.HasField("low_hz") else None
    found = sensors.get_spectra(config, query.sensor).spectra
    return JSONResponse(pictures.sensor_pictures(found, _count(request, "window_s") or 60, near_hz))


def emission(request: Request) -> Response:
    config = config_of(request)
    result = history.get_result(config, request.query_params.get("id", ""))
    given = None
    with suppress(ServiceError):  # the samples can be shown without the train service
        given = history.given_labels(config, [result.emission.id]).get(result.emission.id)
    extras = {
        "given_label": given,
        "can_be_labelled": bool(result.emission.excerpt or result.emission.evidence),
        "pictures": pictures.emission_pictures(result.emission),
        "band_picture": pictures.band_picture(result.emission),
    }
    return JSONResponse(result.to_json() | extras)


def emission_sigmf(request: Request) -> Response:
    result = history.get_result(config_of(request), request.query_params.get("id", ""))
    return Response(downloads.sigmf_archive(result, "emission"), media_type="application/x-tar")


def groups(request: Request) -> Response:
    found = history.list_groups(config_of(request), _query(request))
    listed = [
        {
            "certainty": group.Certainty.Name(group.certainty).lower(),
            "label": group.label,
            "suggestions": list(group.suggestions),
            "rows": [result_from(result).to_json() for result in group.results],
        }
        for group in found.groups
    ]
    return JSONResponse({"groups": listed, "left_out": found.left_out})


def sensor_list(request: Request) -> Response:
    return _as_json(sensors.list_sensors(config_of(request)))


async def call_training(request: Request) -> Response:
    config, method = config_of(request), request.path_params["method"]
    if method not in _TRAINING_REQUESTS:
        raise HTTPException(404, "the console offers no such method")
    body = b""
    async for part in request.stream():
        if len(body := body + part) > _MAX_REQUEST_BYTES:
            raise HTTPException(413, f"a request may have {_MAX_REQUEST_BYTES:,} bytes at most")
    try:
        message = json_format.Parse(body, _TRAINING_REQUESTS[method]())
    except (json_format.ParseError, UnicodeError):
        raise HTTPException(400, f"that is not a request for {method}") from None

    def call() -> Any:
        with training(config) as service:
            timeout_s = _REFIT_TIMEOUT_S if method == "Refit" else _TIMEOUT_S
            return getattr(service, method)(message, timeout_s)

    return _as_json(await anyio.to_thread.run_sync(call))


async def classify(request: Request) -> Response:
    config, given = config_of(request), request.query_params
    await anyio.to_thread.run_sync(grant_of, config)  # strangers may not fill the disk
    sizes = uploads.announced_sizes(request)
    options = ReaderOptions(
        parse_hz(given["rate"]) if given.get("rate") else None,
        parse_hz(given["center"]) if given.get("center") else None,
        parse_encoding(given["format"]).name if given.get("format") else None,
        bool(given.get("swap_iq")),
    )

    def while_wanted(blocks: Iterable[T]) -> Iterator[T]:
        for block in blocks:
            if anyio.from_thread.run(request.is_disconnected):
                raise ClientDisconnect
            yield block

    def survey(path: Path) -> Json:
        try:
            return {"name": path.name} | recordings.survey(
                path,
                options,
                bool(given.get("no_band_plan")),
                lambda blocks, tally: classify_blocks(config, while_wanted(blocks), tally),
            )
        except (BandwatchError, OSError) as error:
            if isinstance(error, ServiceError) and error.code != grpc.StatusCode.INVALID_ARGUMENT:
                raise  # it would be the same for every file
            return {"name": path.name, "error": str(error).replace(f"{path.parent}/", "")}

    with request.app.state.uploads.folder() as folder:
        paths = recordings.recordings_among(await uploads.save(request.stream(), sizes, folder))
        return JSONResponse([await anyio.to_thread.run_sync(survey, path) for path in paths])


def _query(request: Request) -> api.Query:
    query = build_query(**{name: request.query_params.get(name) or None for name in _FILTERS})
    query.after, query.before = _count(request, "after"), _count(request, "before")
    return query


def _count(request: Request, name: str) -> int:
    text = request.query_params.get(name) or "0"
    if not (text.isdecimal() and len(text) < 19):
        raise HTTPException(400, f"{name} must be a whole number")
    return int(text)


def _as_json(message: Message) -> Response:
    return JSONResponse(
        json_format.MessageToDict(
            message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
        )
    )


ROUTES = [
    Route("/session", session),
    Route("/emissions", emissions),
    Route("/emissions.csv", emissions_csv),
    Route("/marks", marks),
    Route("/spectra", spectra),
    Route("/emission", emission),
    Route("/emission.sigmf", emission_sigmf),
    Route("/groups", groups),
    Route("/sensors", sensor_list),
    Route("/training/{method}", call_training, methods=["POST"]),
    Route("/classify", classify, methods=["POST"]),
]
