import pytest
from hypothesis import given
from hypothesis import strategies as st

from bandwatch.errors import BandwatchError
from bandwatch.units import format_hz, parse_hz


@pytest.mark.parametrize(
    ("text", "value_hz"),
    [("433.92M", 433_920_000), ("250K", 250e3), ("2.4 MS/s", 2.4e6), ("1e6", 1e6), (" 1ghz", 1e9)],
)
def test_frequencies_as_people_write_them(text, value_hz):
    assert parse_hz(text) == value_hz


@pytest.mark.parametrize("text", ["", "M", "nan", "inf", "2,4M", "1e999", "fast"])
def test_anything_else_is_refused(text):
    with pytest.raises(BandwatchError, match="not a frequency"):
        parse_hz(text)


@given(st.floats(1, 1e12))
def test_what_is_printed_reads_back(value_hz):
    assert parse_hz(format_hz(value_hz)) == pytest.approx(value_hz, rel=1e-6)
