import numpy as np
import pytest

from bandwatch.sweeps.band_plan import (
    PLAN_VARIABLE,
    BandPlanError,
    default_band_plan,
    read_band_plan,
)

LABELS = ["WFM", "GSM", "unknown"]


def weighed(probabilities, center_hz):
    plan = default_band_plan()
    placement = plan.placement(LABELS, np.array([center_hz]))
    return LABELS[plan.weigh(np.array([probabilities], np.float32), placement).argmax()]


def test_the_plan_settles_a_doubt_and_never_replaces_evidence():
    assert weighed([0.4, 0.55, 0.05], 98e6) == "WFM"
    assert weighed([0.55, 0.4, 0.05], 945e6) == "GSM"
    assert weighed([0.99, 0.005, 0.005], 945e6) == "WFM"
    assert weighed([0.1, 0.0, 0.9], 98e6) == "unknown"


def test_an_edited_plan_takes_the_default_one_s_place(tmp_path, monkeypatch):
    (tmp_path / "plan.toml").write_text("\ufeff[bands]\nwfm = [[940, 950]]\n")
    monkeypatch.setenv(PLAN_VARIABLE, str(tmp_path / "plan.toml"))
    assert weighed([0.4, 0.55, 0.05], 945e6) == "WFM"


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("[bands\n", "line 1"),
        ("WFM = [[88, 108]]", "'WFM' is misplaced"),
        ("[bands]\nWFM = [88, 108]", "in MHz"),
        ("[bands]\nWFM = [[88e6, 108e6]]", "in MHz"),
        ("[bands]\nFM = [[88, 108]]", "'FM' is none of WFM, "),
        ("[bands]\nWFM = [[88, 108]]\nwfm = [[66, 74]]", "'wfm' is listed twice"),
        ("outside_weight = 0\n[bands]", "weights"),
        ("format_version = 2\n[bands]", "format_version"),
    ],
)
def test_a_faulty_plan_is_refused(tmp_path, text, problem):
    (tmp_path / "plan.toml").write_text(text)
    with pytest.raises(BandPlanError, match=problem):
        read_band_plan(tmp_path / "plan.toml")
