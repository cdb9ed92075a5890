from dataclasses import replace

import pytest

from bandwatch import load_model
from bandwatch.labels.examples import emissions_in, new_example, stored_example
from bandwatch.v1 import records_pb2 as records
from bandwatch.v1 import training_pb2 as pb
from tests.labels.devices import METER


def test_an_iq_emission_with_an_occupancy_is_no_sweep():
    emission = replace(emissions_in(METER.blocks(0)[0], load_model())[0], occupancy=0.5)
    assert new_example(emission, "meter", pb.Label.RESULT).label.input_kind == "iq"


@pytest.mark.parametrize(("occupancy", "kind"), [(None, "iq"), (0.5, "psd")])
def test_a_result_of_the_first_release_keeps_its_kind(occupancy, kind):
    emission = records.Emission(evidence=b"seen", occupancy=occupancy)
    assert stored_example(emission, "meter", pb.Label.RESULT).label.input_kind == kind
