from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bandwatch.analysis import Features
from bandwatch.blocks import FORMATS, MAX_BLOCK_SAMPLES, FrameBlock, IqBlock, Stream
from bandwatch.errors import BandwatchError
from bandwatch.messaging import codec
from bandwatch.messaging.features_codec import decode_features, encode_features
from bandwatch.messaging.topics import TOPICS
from bandwatch.results import Cut, Emission, Result

STREAM = Stream("roof", "s", "cu8", 250e3)
EMISSION = Emission(
    "id", "roof", "s", 1.5, 0.25, None, None, -1e3, 2e3, 12.0, -30.0, Cut.END, b"ab"
)
FEATURES = Features(
    "compact-0123abcd", [EMISSION], np.ones((1, 3, 2, 4), np.float32), np.zeros((1, 5), np.float32)
)
streams = st.builds(
    Stream,
    st.text(min_size=1),
    st.text(min_size=1, max_size=128),
    st.sampled_from(sorted(FORMATS)),
    st.floats(100, 1e10),
    st.none() | st.floats(0, 1e12),
    st.none() | st.integers(0, 4 * 10**18),
    st.none() | st.floats(-10, 60),
)


@given(streams, st.integers(0, 2**36))
def test_blocks_come_back_as_they_went(stream, first_sample):
    data = bytes(range(64))
    for block in (
        IqBlock(stream, first_sample, data, 2, 4),
        FrameBlock(stream, first_sample, data, 4),
    ):
        assert codec.decode_block(codec.encode_block(block)) == block


def test_the_largest_block_fits_the_limit():
    stream = Stream("📡" * codec.MAX_SOURCE_LENGTH, "s", "cf32", 1e6)
    block = IqBlock(stream, 0, bytes(8 * MAX_BLOCK_SAMPLES), 0, 1)
    assert len(codec.encode_block(block)) <= codec.MAX_BLOCK_BYTES


def test_a_time_that_would_overflow_later_is_refused_now():
    block = IqBlock(STREAM, 2**62, bytes(8), 0, 4)
    with pytest.raises(codec.RecordError, match="285 years"):
        codec.decode_block(codec.encode_block(block))


@pytest.mark.parametrize("gain_db", [float("nan"), float("inf"), -1e9])
def test_an_impossible_gain_is_refused(gain_db):
    block = IqBlock(replace(STREAM, gain_db=gain_db), 0, bytes(8), 0, 4)
    with pytest.raises(codec.RecordError, match="gain"):
        codec.decode_block(codec.encode_block(block))


@pytest.mark.parametrize("changes", [{}, {"center_hz": 0.0, "time_unix_ns": 0}])
def test_results_keep_absent_and_zero_apart(changes):
    result = Result(replace(EMISSION, **changes), "2FSK", "FSK", 0.7, "m", {"Z": 0.7, "A": 0.2})
    (back,) = map(codec.result_from, codec.results_message([result]).results)
    assert back == result
    assert list(back.probabilities) == ["Z", "A"]


@pytest.mark.parametrize("measures", [None, FEATURES.measures])
def test_features_come_back_as_they_went(measures):
    back = decode_features(encode_features(replace(FEATURES, measures=measures)))
    assert (back.model_id, back.emissions) == (FEATURES.model_id, FEATURES.emissions)
    np.testing.assert_array_equal(back.inputs, FEATURES.inputs)
    np.testing.assert_array_equal(back.measures, measures)


@settings(max_examples=400)
@given(st.integers(0, 400), st.integers(0, 3), st.binary(max_size=3))
def test_a_damaged_record_is_read_or_refused_and_nothing_else(place, length, patch):
    for decode, record in (
        (codec.decode_block, codec.encode_block(IqBlock(STREAM, 5, bytes(8), 1, 2))),
        (decode_features, encode_features(FEATURES)),
    ):
        at = place % len(record)
        with suppress(BandwatchError):
            assert decode(record[:at] + patch + record[at + length :])


@pytest.mark.parametrize("name", ["", " ", "a\nb", "\x1b[2J", "x" * 65])
def test_sensor_names_that_are_refused(name):
    with pytest.raises(codec.RecordError):
        codec.check_sensor_name(name)


def test_the_topics_share_exactly_the_budget():
    assert sum(topic.budget_share for topic in TOPICS) == pytest.approx(1)


@pytest.mark.parametrize("kind", ["iq", "psd"])
def test_the_kind_does_not_follow_from_the_occupancy(kind):
    emission = replace(EMISSION, kind=kind, occupancy=0.25)
    back = codec.emission_from(codec.emission_message(emission))
    assert back == emission
    line = Result(back, "FM", "FM", 0.9, "m").to_json()
    assert (line["kind"], line["occupancy"], "out_of_band" in line) == (kind, 0.25, kind == "psd")


@pytest.mark.parametrize(("occupancy", "kind"), [(None, "iq"), (0.0, "psd"), (1.0, "psd")])
def test_a_record_of_the_first_release_is_from_sweeps_if_it_has_an_occupancy(occupancy, kind):
    message = codec.emission_message(replace(EMISSION, occupancy=occupancy))
    message.ClearField("kind")
    assert codec.emission_from(message).kind == kind
