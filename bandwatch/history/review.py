"""Which results to show a person who is labelling, and in what order."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterator, Sequence

from bandwatch.evidence import measures_of
from bandwatch.history.index import MAX_PAGE_RESULTS, ResultIndex, take_excerpt
from bandwatch.history.similarity import Look, similar_groups
from bandwatch.messaging.codec import kind_of
from bandwatch.results import UNKNOWN
from bandwatch.v1 import records_pb2 as pb
from bandwatch.v1 import services_pb2 as api
from bandwatch.v1.review_pb2 import Group, Groups

SURE_CONFIDENCE = 0.8
MAX_GROUPS = 100
_MAX_PAGES = 20  # of each search, should nearly all on them have labels
_SUGGESTIONS = 3
_MIN_SUGGESTED_CHANCE = 0.02

# Given some results' ids, says which of them have labels.
Labelled = Callable[[Sequence[str]], Container[str]]


def review_groups(index: ResultIndex, query: api.Query, labelled_among: Labelled) -> Groups:
    result_ids = dict.fromkeys(
        result_id
        for search in _searches(query)
        for result_id in _newest_unlabelled(index, search, labelled_among)
    )
    results, looks = [], []
    for result in index.get_all(result_ids):
        looks.append(look_of(result))
        take_excerpt(result.emission)
        results.append(pb.Result.FromString(result.SerializeToString()))  # frees the excerpt
    groups = [
        _group([results[place] for place in places])
        for places in similar_groups(looks, MAX_PAGE_RESULTS)
    ]
    groups.sort(key=lambda group: (group.certainty, -len(group.results)))
    return Groups(groups=groups[:MAX_GROUPS], left_out=len(groups[MAX_GROUPS:]))


def _searches(query: api.Query) -> Iterator[api.Query]:
    """Unknown and doubtful results get searches of their own, or a busy band would bury them."""
    anything, unknown, doubtful = searches = [api.Query() for _ in range(3)]
    for search in searches:
        search.CopyFrom(query)
        search.newest_first = True
        search.after = search.before = search.limit = 0
    if not query.HasField("label"):
        unknown.label = UNKNOWN
        yield unknown
    if not query.HasField("max_confidence") or query.max_confidence > SURE_CONFIDENCE:
        doubtful.max_confidence = SURE_CONFIDENCE
        yield doubtful
    yield anything


def _newest_unlabelled(index: ResultIndex, query: api.Query, labelled_among: Labelled) -> list[str]:
    found: list[str] = []
    for _ in range(_MAX_PAGES):
        page = index.page(query, needs_excerpt=True)
        result_ids = [result.emission.id for result in page.results]
        labelled = labelled_among(result_ids)
        found += (result_id for result_id in result_ids if result_id not in labelled)
        if len(found) >= MAX_PAGE_RESULTS or not page.more:
            break
        query.before = page.cursor
    return found[:MAX_PAGE_RESULTS]


def look_of(result: pb.Result) -> Look:
    emission = result.emission
    is_sure = result.label != UNKNOWN and result.confidence >= SURE_CONFIDENCE
    is_sweep, is_tuned = kind_of(emission) == "psd", emission.HasField("center_hz")
    return Look(
        # An offset from an unknown tuning means something only within its own stream.
        (is_sweep,) if is_tuned else (is_sweep, emission.source, emission.stream_id),
        _finite(emission.center_hz if is_tuned else emission.offset_hz),
        _finite(emission.bandwidth_hz),
        None if is_sweep else measures_of(emission.evidence),
        result.label if is_sure else None,
    )


def _finite(value: float) -> float:
    return value if math.isfinite(value) else 0.0


def _group(results: list[pb.Result]) -> Group:
    label = Counter(result.label for result in results).most_common(1)[0][0]
    chances: dict[str, float] = defaultdict(float)
    for result in results:
        for name, chance in result.probabilities.items():
            chances[name] += chance / len(results) * (name != UNKNOWN)
    likeliest = sorted(chances, key=lambda name: -chances[name])[:_SUGGESTIONS]
    # A member that was named otherwise counts as no vote for the label.
    confidence = sum(result.confidence for result in results if result.label == label)
    certainty = Group.SURE if confidence >= SURE_CONFIDENCE * len(results) else Group.DOUBTFUL
    return Group(
        results=results,
        certainty=Group.UNKNOWN if label == UNKNOWN else certainty,
        label=label,
        suggestions=[name for name in likeliest if chances[name] >= _MIN_SUGGESTED_CHANCE],
    )
