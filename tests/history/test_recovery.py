import random
import shutil
from contextlib import closing, suppress

import pytest

from bandwatch.history import recovery
from bandwatch.history.index import HistoryError, ResultIndex
from bandwatch.v1 import services_pb2 as api
from tests.history.test_index import add, ids, result

BUDGETS = 2**24, 2**24
NAMES = [f"result {number}" for number in range(900)]


@pytest.fixture(scope="module")
def sound_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("sound") / "history.sqlite"
    with closing(ResultIndex(path, *BUDGETS)) as index:
        add(index, *(result(name, excerpt=name.encode() * 20) for name in NAMES))
    return path


@pytest.fixture
def path(sound_file, tmp_path):
    return shutil.copy(sound_file, tmp_path / "history.sqlite")


def started(path):
    """Start as the service does, again if need be, and give the ids that it then has."""
    for _ in range(2):
        with suppress(HistoryError), recovery.guarded_index(path, *BUDGETS) as index:
            index.verify()
            recovery.salvage(path, index, lambda: None)
            index.check()
            add(index, result("new"))
            found = ids(index)
            assert all(index.get_all(found))
            return found
    pytest.fail("it does not start")


def overwrite(path, at, data):
    with path.open("r+b") as file:
        file.seek(at)
        file.write(data)


def test_a_sound_file_is_left_alone(path):
    assert started(path) == [*NAMES, "new"]
    assert recovery.warning(path) == ""


def test_a_file_that_is_no_index_is_kept_and_reported_until_it_is_deleted(path):
    path.write_text("someone's notes" * 100)
    assert started(path) == ["new"]
    (kept,) = path.parent.glob("history-*/history.sqlite")
    assert kept.read_text() == "someone's notes" * 100
    assert "was damaged" in recovery.warning(path)
    assert kept.parent.name in recovery.warning(path)
    shutil.rmtree(kept.parent)
    assert recovery.warning(path) == ""


@pytest.mark.parametrize("seed", range(12))
def test_a_damaged_page_is_noticed_and_costs_few_results(path, seed):
    rng = random.Random(seed)
    page = rng.randrange(10, path.stat().st_size // 4096)
    overwrite(path, 4096 * page, rng.randbytes(4096) if seed % 2 else bytes(4096))
    found = started(path)
    assert "was damaged" in recovery.warning(path)
    assert found == [name for name in [*NAMES, "new"] if name in found]
    assert len(found) > 0.9 * len(NAMES)


@pytest.mark.parametrize("seed", range(12))
def test_history_starts_whatever_part_of_the_file_is_damaged(path, seed):
    rng = random.Random(seed)
    overwrite(path, rng.randrange(100, 4096 * (1 + seed)), rng.randbytes(rng.choice([8, 3000])))
    assert started(path)[-1] == "new"


def test_a_file_that_was_cut_short_keeps_its_oldest_results(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert started(path)[:300] == NAMES[:300]


@pytest.mark.parametrize("pattern", ["history.sqlite", "history.sqlite*", "history.sqlite-wal"])
def test_a_file_that_is_deleted_while_in_use_loses_nothing(path, pattern):
    def serve():
        with recovery.guarded_index(path, *BUDGETS) as index:
            for file in list(path.parent.glob(pattern)):
                file.unlink()
            add(index, result("late", excerpt=b"samples"))
            index.check()

    with pytest.raises(HistoryError, match="deleted or replaced while in use; history rebuilds"):
        serve()
    assert started(path) == [*NAMES, "late", "new"]
    assert recovery.warning(path)
    with closing(ResultIndex(path, *BUDGETS)) as index:
        assert index.get("late").emission.excerpt == b"samples"


def test_damage_that_a_reader_meets_stops_the_writer(path):
    with closing(ResultIndex(path, *BUDGETS)) as index:
        index.check()
        path.write_bytes(path.read_bytes().replace(b"\x0a\x0aresult 500", b"\xff" * 12))
        with pytest.raises(HistoryError, match="is damaged"):
            index.page(api.Query())
        with pytest.raises(HistoryError, match="is damaged"):
            index.check()
