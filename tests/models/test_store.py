import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import fsspec
import pytest

from bandwatch.dsp import measures
from bandwatch.models.bundle import HEAD_GRAPH, BundleError, new_bundle, open_bundle, write_bundle
from bandwatch.models.store import ModelStore, choose_bundles
from bandwatch.sweeps import layout

SHIPPED = open_bundle("compact")
# Adds compact to a store, and is killed as it comes to write its manifest.
DYING_WRITER = """
import os, pathlib, sys, s3fs
from bandwatch.models.bundle import MANIFEST, open_bundle
from bandwatch.models.store import ModelStore

def fatal(write):
    def checked(*arguments, **options):
        if any(str(argument).endswith(MANIFEST) for argument in arguments[:2]):
            os.kill(os.getpid(), 9)
        return write(*arguments, **options)
    return checked

bundle, store = open_bundle("compact"), ModelStore(sys.argv[1])
pathlib.Path.open = fatal(pathlib.Path.open)
store._files.pipe_file = fatal(store._files.pipe_file)
store.add(bundle)
"""


def renamed(name):
    return new_bundle(replace(SHIPPED.manifest, name=name), SHIPPED.graphs)


@pytest.fixture(params=["folder", "s3"])
def location(request, tmp_path):
    return request.getfixturevalue("s3_url") if request.param == "s3" else str(tmp_path / "store")


def test_many_workers_may_add_one_bundle(location):
    watcher = ModelStore(location)
    assert watcher.ids() == []
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: ModelStore(location).add(SHIPPED), range(4)))
    assert watcher.ids() == [SHIPPED.id]
    assert watcher.bundle(SHIPPED.id) == SHIPPED
    assert watcher.load(SHIPPED.id).id == SHIPPED.id


def test_a_model_s_name_is_never_a_path_or_a_pattern(location):
    store, bundles = ModelStore(location), [renamed("../up"), renamed("a* [b]?versionId=1")]
    for bundle in bundles:
        store.add(bundle)
    assert store.ids() == sorted(bundle.id for bundle in bundles)
    assert [store.bundle(bundle.id) for bundle in bundles] == bundles


def test_a_removed_or_damaged_model_is_refused_until_it_is_added_again(location):
    store, mine = ModelStore(location), renamed("mine")
    store.add(mine)
    with fsspec.open(f"{location}/{mine.id}/{HEAD_GRAPH}", "wb", skip_instance_cache=True) as file:
        file.write(b"cut short")
    with pytest.raises(BundleError, match="does not match its checksum"):
        store.bundle(mine.id)
    store.add(mine)
    assert store.bundle(mine.id) == mine
    store.remove(mine.id)
    with pytest.raises(BundleError, match="has no model"):
        store.bundle(mine.id)


def test_a_writer_that_is_killed_leaves_no_half_of_a_model(location):
    assert (
        subprocess.run([sys.executable, "-c", DYING_WRITER, location]).returncode == -signal.SIGKILL
    )
    store = ModelStore(location)
    assert store.ids() == []
    store.add(SHIPPED)
    assert store.bundle(SHIPPED.id) == SHIPPED


def test_a_store_that_cannot_be_used_is_named_in_one_line(s3_url, monkeypatch):
    with pytest.raises(BundleError, match="neither a folder nor s3"):
        ModelStore("ftp://127.0.0.1/models")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(BundleError, match=f"{s3_url} cannot be used: [^\n]+$"):
        ModelStore(s3_url).add(SHIPPED)


def test_two_models_of_one_kind_are_refused(tmp_path):
    write_bundle(renamed("other"), tmp_path / "other")
    with pytest.raises(BundleError, match="both take iq"):
        choose_bundles(["compact", str(tmp_path / "other")])


@pytest.mark.parametrize(("name", "front_end"), [("compact", measures), ("dae-psd", layout)])
def test_a_model_made_for_another_front_end_never_goes_live(monkeypatch, name, front_end):
    monkeypatch.setattr(front_end, "MEASURE_COUNT", front_end.MEASURE_COUNT + 1)
    with pytest.raises(BundleError, match="train it again"):
        choose_bundles([name])
