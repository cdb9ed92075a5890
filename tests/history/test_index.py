import sqlite3
import time
from contextlib import closing

import pytest

from bandwatch.history.index import Checkpoint, HistoryError, ResultIndex
from bandwatch.v1 import records_pb2 as pb
from bandwatch.v1 import services_pb2 as api

MIB = 2**20


@pytest.fixture
def path(tmp_path):
    return tmp_path / "history.sqlite"


@pytest.fixture
def index(path):
    with closing(ResultIndex(path, MIB, MIB)) as index:
        yield index


def result(name, label="2FSK", family="FSK", source="roof", confidence=0.9, **emission):
    emission = pb.Emission(id=str(name), source=source, bandwidth_hz=20e3, **emission)
    return pb.Result(emission=emission, label=label, family=family, confidence=confidence)


def add(index, *results, arrived_unix_ns=500):
    index.add([(one, arrived_unix_ns) for one in results], "topic", {0: Checkpoint(7, 99)})


def ids(index, **query):
    return [found.emission.id for found in index.page(api.Query(**query)).results]


def test_the_first_result_of_an_id_wins(index):
    add(index, result("a", "OOK", excerpt=b"first"), result("a"))
    add(index, result("a", excerpt=b"second"))
    assert ids(index) == ["a"]
    assert (index.get("a").label, index.get("a").emission.excerpt) == ("OOK", b"first")


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, "abc"),
        ({"sensor": "shed"}, "b"),
        ({"sensor": "' OR 1=1 --"}, ""),
        ({"label": "2fsk"}, "ac"),
        ({"label": "PSK"}, "b"),
        ({"low_hz": 433.009e6, "high_hz": 434e6}, "a"),
        ({"low_hz": 433.011e6, "high_hz": 434e6}, ""),
        ({"low_hz": 0, "high_hz": 1e12}, "ab"),
        ({"since_unix_ns": 200}, "bc"),
        ({"until_unix_ns": 200}, "ab"),
        ({"since_unix_ns": 400, "label": "FSK"}, "c"),
        ({"min_confidence": 0.9}, "ac"),
        ({"max_confidence": 0.8}, "b"),
        ({"max_confidence": 0}, ""),
    ],
)
def test_filters(index, query, expected):
    add(
        index,
        result("a", center_hz=433e6, offset_hz=300e3, time_unix_ns=100),
        result("b", "QPSK", "PSK", "shed", 0.7, center_hz=868e6, time_unix_ns=200),
        result("c"),
    )
    assert ids(index, **query) == list(expected)
    assert ids(index, **query, newest_first=True) == list(expected)[::-1]


def test_pages_give_each_result_once_and_then_only_what_is_new(index):
    add(index, *map(result, range(25)))
    pages = [index.page(api.Query(limit=10))]
    while pages[-1].more:
        pages.append(index.page(api.Query(limit=10, after=pages[-1].cursor)))
    assert [int(one.emission.id) for page in pages for one in page.results] == list(range(25))
    assert not index.wait_for_news(pages[-1].cursor, 0)
    add(index, result("new"))
    assert index.wait_for_news(pages[-1].cursor, 0)
    assert ids(index, after=pages[-1].cursor) == ["new"]


def test_pages_go_backwards_untroubled_by_what_arrives_meanwhile(index):
    add(index, *map(result, range(25)))
    pages = [index.page(api.Query(limit=10, newest_first=True))]
    add(index, result("new"), result("newer"))
    while pages[-1].more:
        pages.append(index.page(api.Query(limit=10, newest_first=True, before=pages[-1].cursor)))
    assert [int(one.emission.id) for page in pages for one in page.results] == [*range(24, -1, -1)]
    assert ids(index, newest_first=True, before=pages[-1].cursor) == []
    assert ids(index, newest_first=True, after=pages[0].newest) == ["newer", "new"]


def test_only_get_gives_the_excerpt_and_the_evidence(index):
    whole = result("iq", excerpt=b"samples", evidence=b"frames"), result("psd", evidence=b"view")
    add(index, *(pb.Result.FromString(one.SerializeToString()) for one in whole))
    assert (index.get("iq"), index.get("psd")) == whole
    assert list(index.page(api.Query()).results) == [result("iq"), result("psd")]


@pytest.mark.parametrize("excerpt_bytes", [256, 2100, 9216])
def test_the_oldest_go_at_the_budget_and_excerpts_go_first(path, excerpt_bytes):
    with closing(ResultIndex(path, MIB, MIB // 2)) as index:
        for start in range(0, 12_000, 20):
            names = (f"{number:016}" for number in range(start, start + 20))
            add(index, *(result(name, excerpt=bytes(excerpt_bytes)) for name in names))
        oldest = ids(index)[0]
        assert 0 < int(oldest) < 10_000
        assert not index.get(oldest).emission.excerpt
        assert len(index.get(f"{11_999:016}").emission.excerpt) == excerpt_bytes
    assert path.stat().st_size < 1.5 * MIB * 1.15


def test_offsets_survive_and_belong_to_one_topic(index, path):
    add(index, result("a"))
    with closing(ResultIndex(path, MIB, MIB)) as again:
        assert ids(again) == ["a"]
        assert again.checkpoints("topic") == {0: (7, 99)}
        assert again.checkpoints("a topic made anew") == {}


def test_a_newer_or_damaged_file_is_refused_and_left_alone(path):
    with closing(sqlite3.connect(path)) as newer:
        newer.execute("PRAGMA user_version = 99")
    with pytest.raises(HistoryError, match="version 99"):
        ResultIndex(path, MIB, MIB)
    path.write_text("someone's notes" * 100)
    with pytest.raises(HistoryError, match="is damaged"):
        ResultIndex(path, MIB, MIB)
    assert path.read_text() == "someone's notes" * 100


def test_an_index_of_version_2_opens_whole(path):
    with closing(ResultIndex(path, MIB, MIB)) as index:
        add(index, result("a", excerpt=b"samples"))
    with closing(sqlite3.connect(path)) as released:
        released.executescript("ALTER TABLE offsets DROP fingerprint; PRAGMA user_version = 2")
    with closing(ResultIndex(path, MIB, MIB)) as index:
        assert index.checkpoints("topic") == {0: (7, None)}
        add(index, result("b"))
        assert (ids(index), index.get("a").emission.excerpt) == (["a", "b"], b"samples")


def test_since_means_until_now_whatever_a_sensors_clock_says(index):
    now_ns, second_ns, year_ns = time.time_ns(), 10**9, 365 * 86400 * 10**9
    for name, arrived_s_ago, ahead_ns in [
        ("now", 1, 0),
        ("nine years ahead", 1, 9 * year_ns),
        ("an hour ahead", 1, 3600 * second_ns),
        ("an hour ahead, a minute ago", 60, 3600 * second_ns),
    ]:
        arrived_ns = now_ns - arrived_s_ago * second_ns
        own = result(name, time_unix_ns=arrived_ns + ahead_ns)
        index.add([(own, arrived_ns)], "topic", {})
    assert ids(index, since_unix_ns=now_ns - 10 * second_ns) == ["now", "an hour ahead"]
    assert ids(index, since_unix_ns=now_ns + year_ns) == ["nine years ahead"]
    assert len(ids(index, since_unix_ns=0, until_unix_ns=now_ns + 10 * year_ns)) == 4


def test_the_cursor_of_another_index_skips_nothing(tmp_path):
    cursor = 0
    for number, count in enumerate([5, 9, 2, 5, 5, 5]):
        with closing(ResultIndex(tmp_path / str(number), MIB, MIB)) as index:
            index.add([(result(name), 0) for name in range(count)], "topic", {})
            assert index.wait_for_news(cursor, 0)
            page = index.page(api.Query(after=cursor))
            cursor = page.cursor
            assert len(page.results) == count


def test_a_transaction_is_on_disk_when_it_ends(index):
    assert index._writer.execute("PRAGMA synchronous").fetchone() == (2,)  # FULL
