from dataclasses import replace

import numpy as np
import pytest

from bandwatch import load_model
from bandwatch.analysis import Features, classify, preprocess
from bandwatch.blocks import IqBlock, Stream
from bandwatch.messaging.codec import RecordError, result_from
from bandwatch.messaging.features_codec import check_fit, decode_features, encode_features
from bandwatch.messaging.splitting import features_records, results_records
from bandwatch.messaging.topics import MAX_RECORD_BYTES
from bandwatch.results import Emission, Result
from bandwatch.sweeps import features as sweeps
from bandwatch.sweeps.blocks import PsdStream
from bandwatch.sweeps.layout import CELL_COUNT, MEASURE_COUNT
from bandwatch.v1 import records_pb2 as pb
from tests.dsp.signals import noise, tone

BULKY = Emission("", "roof", "s", 0, 1, None, None, 0, 1, 9, -9, evidence=bytes(16_000))
CROWD = [replace(BULKY, id=str(number)) for number in range(512)]


def test_the_features_of_a_crowded_block_fit_and_stay_in_step():
    numbers = np.arange(len(CROWD), dtype=np.float32)
    inputs = numbers[:, None, None] * np.ones((1, 4, 256), np.float32)
    records = features_records(Features("m-0", CROWD, inputs, numbers[:, None]))
    assert len(records) > 1 and max(map(len, records)) <= MAX_RECORD_BYTES
    parts = list(map(decode_features, records))
    assert [emission for part in parts for emission in part.emissions] == CROWD
    np.testing.assert_array_equal(np.concatenate([part.inputs for part in parts]), inputs)
    np.testing.assert_array_equal(np.concatenate([part.measures[:, 0] for part in parts]), numbers)


def test_the_results_of_a_crowded_block_fit():
    results = [Result(emission, "FSK", "FSK", 1, "m-0") for emission in CROWD]
    records = results_records(results)
    assert len(records) > 1 and max(map(len, records)) <= MAX_RECORD_BYTES
    stored = [one for record in records for one in pb.Results.FromString(record).results]
    assert list(map(result_from, stored)) == results
    assert len(results_records(results[:400])) == 1


def test_the_most_candidates_of_a_sweep_fit_one_record():
    count = sweeps.MAX_INPUT_VALUES // CELL_COUNT
    bands = np.zeros(count, sweeps.BAND)
    bands["high"] = 1
    inputs, measures = np.zeros((count, 1, 1, CELL_COUNT)), np.zeros((count, MEASURE_COUNT))
    most = sweeps.SweepFeatures("m-0", PsdStream("roof", "s"), 0, 1e8, 1, bands, inputs, measures)
    assert len(encode_features(most)) <= MAX_RECORD_BYTES


@pytest.mark.parametrize("name", ["compact", "dae", "conv5"])
def test_the_features_of_todays_front_end_fit_the_models_of_either(name):
    model, samples = load_model(name, "onnxruntime"), (5 * tone(0.1) + noise()).astype("c8")
    block = IqBlock(Stream("roof", "", "cf32", 250e3), 0, samples.tobytes(), 0, len(samples))
    ((record,),) = map(features_records, preprocess(block, model))
    features = decode_features(record)
    check_fit(features, model)
    assert len(classify(features, model)) == 1
    with pytest.raises(RecordError):
        check_fit(replace(features, measures=features.measures[:, :-1]), model)
