from argparse import Namespace

import pytest

from benchmarks.labelling import LABELLED, Bench, Captures, figures


@pytest.fixture(scope="module")
def bench(shared_data):
    """Only the FSK devices, which are the likeliest to be taken for each other."""
    captures = Captures(shared_data / "captures")
    captures.rows = {
        path: row
        for path, row in captures.rows.items()
        if row["family"] == "FSK" and path.startswith("rtl_433_tests")
    }
    return Bench(captures, Namespace(model="compact", by="file"))


@pytest.mark.parametrize(
    "device", ["Voltcraft Energy Count 3000", "Efergy e2 classic (unit 1)", "emonTx V3"]
)
def test_five_recordings_teach_a_real_device(bench, device):
    paths = bench.captures.of_device[device]
    outcome, verdict, candidate = bench.refit(dict.fromkeys(paths[:LABELLED], "it"), bench.stored)
    assert outcome == "promoted", verdict
    scores = figures(bench.captures, device, paths[LABELLED:], "it", bench.shares(candidate))
    assert scores["own_named"] >= scores["own"] - 1 > 0
    # The three recordings of the Efergy Optical pass for those of its sister, the e2.
    assert scores["others_named"] <= 0.08 * scores["others"]
