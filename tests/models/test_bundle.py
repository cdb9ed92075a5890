import json
import os
from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bandwatch.dsp.framing import Framing
from bandwatch.dsp.measures import FRONT_END
from bandwatch.models.bundle import (
    BundleError,
    Manifest,
    bundle_files,
    bundle_from_files,
    new_bundle,
    open_bundle,
    write_bundle,
)

BUNDLE = new_bundle(
    Manifest("mine", "compact", "iq", ("BPSK", "OOK"), ("PSK", "OOK"), Framing()),
    {"frame.onnx": b"frame network", "head.onnx": b"head"},
)
FIELDS = json.loads(BUNDLE.manifest.to_json())


@pytest.fixture
def folder(tmp_path):
    write_bundle(BUNDLE, tmp_path / "mine")
    return tmp_path / "mine"


def test_a_bundle_comes_back_as_it_was_written(folder):
    (folder / "._frame.onnx").write_bytes(b"left by macOS")
    assert open_bundle(folder) == BUNDLE
    assert list(folder.parent.iterdir()) == [folder]


def test_an_interrupted_write_leaves_nothing(tmp_path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_bundle(BUNDLE, tmp_path / "mine")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("frame.onnx", b"frame netwprk", "frame.onnx does not match its checksum"),
        ("transform.onnx", b"from another bundle", "transform.onnx does not match"),
        ("head.onnx", None, "head.onnx' is missing"),
        ("manifest.json", None, "nor a folder with a manifest.json"),
        ("manifest.json", b'{"format_version": 1, "na', "not JSON"),
        ("manifest.json", b"\xff\xfe\0", "not JSON"),
        ("manifest.json", b"[]", "no format_version"),
        ("manifest.json", b'{"format_version": 1}', "manifest has no "),
    ],
)
def test_a_damaged_file_is_named(folder, name, content, cause):
    (folder / name).write_bytes(content) if content else (folder / name).unlink()
    with pytest.raises(BundleError, match=cause):
        open_bundle(folder)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format_version": 2, "novel": 1}, "format version 2.*upgrade"),
        ({"lables": []}, "unknown field 'lables'"),
        ({"labels": "AB"}, "labels cannot be 'AB'"),
        ({"labels": ["A", "A"]}, "distinct"),
        ({"families": ["PSK"]}, "one family for each label"),
        ({"transform": "wavelet"}, "'wavelet' is not one of"),
        ({"framing": {"frame_length": 12.5}}, "framing.frame_length cannot be 12.5"),
        ({"framing": {"scales": [[1, 0]]}}, "framing must"),
        ({"calibration": {"frame_temperature": 0}}, "temperatures"),
        ({"calibration": {"frame_temperature": float("nan")}}, "cannot be nan"),
        ({"calibration": {"novelty_limit": 2}}, "needs the label unknown"),
    ],
)
def test_a_bad_field_is_named(folder, changes, cause):
    (folder / "manifest.json").write_text(json.dumps(FIELDS | changes))
    with pytest.raises(BundleError, match=cause):
        open_bundle(folder)


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from([*FIELDS["framing"], *FIELDS["calibration"]]), inner)
    ),
    max_leaves=5,
)


@given(st.sampled_from(list(FIELDS)), json_values)
def test_any_field_is_taken_or_refused_cleanly(tmp_path_factory, key, value):
    folder = tmp_path_factory.mktemp("bundle")
    write_bundle(BUNDLE, folder)
    (folder / "manifest.json").write_text(json.dumps(FIELDS | {key: value}))
    with suppress(BundleError):
        assert open_bundle(folder).manifest.framing.frame_count > 0


def test_a_bundle_records_its_front_end_and_a_newer_one_is_refused():
    shipped = open_bundle("compact")
    assert (shipped.manifest.front_end, open_bundle("dae").manifest.front_end) == (FRONT_END, 1)
    newer = new_bundle(replace(shipped.manifest, front_end=FRONT_END + 1), shipped.graphs)
    with pytest.raises(BundleError, match=r"front end \d+, .*upgrade Bandwatch"):
        bundle_from_files(bundle_files(newer), "here")
