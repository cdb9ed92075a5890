import numpy as np
import pytest

from bandwatch.dsp.framing import Framing
from bandwatch.models.bundle import Manifest
from bandwatch.models.verdict import verdicts

MANIFEST = Manifest(
    "m", "a", "iq", ("BPSK", "QPSK", "OOK", "unknown"), ("PSK", "PSK", "OOK", "unknown"), Framing()
)


@pytest.mark.parametrize(
    ("probabilities", "expected"),
    [
        ([0.9, 0.05, 0.05, 0], ("BPSK", "PSK", 0.9)),
        ([0.5, 0.45, 0.05, 0], ("PSK", "PSK", 0.95)),
        ([0.25, 0.2, 0.4, 0.15], ("unknown", "unknown", 0.55)),
        ([0.05, 0, 0, 0.95], ("unknown", "unknown", 0.95)),
    ],
)
def test_the_answer_is_as_specific_as_the_model_is_sure(probabilities, expected):
    ((label, family, confidence),) = verdicts(np.float32([probabilities]), MANIFEST)
    assert (label, family, round(confidence, 4)) == expected
