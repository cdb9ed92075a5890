from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bandwatch.recordings.names import read_name


@pytest.mark.parametrize(
    ("name", "center_hz", "rate_hz"),
    [
        ("gqrx_20240131_120000_145000000_1800000_fc.raw", 145e6, 1.8e6),
        ("g001_433.92M_250k.cu8", 433.92e6, 250e3),
        ("g001_433.92M_250k", 433.92e6, 250e3),
        ("g001_433.92m_250K (copy 2).CU8", 433.92e6, 250e3),
        ("door 433,92MHz 2,4Msps.cs8", 433.92e6, 2.4e6),
        ("SDRSharp_20190521_170204Z_137500000Hz_IQ.wav", 137.5e6, None),
        ("HDSDR_20180225_174354Z_7255kHz_RF.wav", 7255e3, None),
        ("SDRconnect_IQ_20251123_173458_800000HZ.wav", 800e3, None),
        ("baseband_100000000Hz_12-30-00_31-01-2024.wav", 100e6, None),
        ("20171127T104156Z_77500_DF0KL_iq.wav", 77.5e3, None),
        ("RTL-SDR-20240131_120000-433_92MHz-2_4MSps-1MHz.complex16s", 433.92e6, 2.4e6),
        ("rtlsdr_868.625M_2M4.cu8", 868.625e6, None),
        ("either_433.92M_868M.cu8", None, None),
        ("rate_433.92M_2.4M.cu8", 433.92e6, None),
        ("rate_2.4MHz.cu8", None, None),
        ("width_433.92M_200kHz.cu8", 433.92e6, None),
        ("tone_440Hz.wav", None, None),
        ("20240131T120000Z_433.92M_250k.cu8", 433.92e6, 250e3),
        ("20240131T120000Z_7100kHz.wav", 7.1e6, None),
        ("door_433_92MHz_2_4Msps.cs8", None, None),
        ("door_001_433MHz_250k.cs8", 433e6, 250e3),
        ("door_433_2Msps.cs8", None, 2e6),
        ("40m_contest.wav", None, None),
        ("ec3k_gfile001.data", None, None),
    ],
)
def test_frequency_and_rate(name, center_hz, rate_hz):
    facts = read_name(Path("folder_1M_1k") / name)
    assert (facts.center_hz(rate_hz or 2.4e6), facts.rate_hz) == (center_hz, rate_hz)


def test_only_a_time_in_utc_is_taken():
    assert read_name(Path("HDSDR_19700102_000001Z_1kHz_RF.wav")).unix_ns == 86_401 * 10**9
    assert read_name(Path("HDSDR_19701399_000001Z_1kHz_RF.wav")).unix_ns is None
    assert read_name(Path("HDSDR_99991231_235959Z_1kHz_RF.wav")).unix_ns is None
    assert read_name(Path("baseband_1Hz_12-30-00_31-01-2024.wav")).unix_ns is None


@given(st.lists(st.sampled_from([*"019.,_-kMGZT ٣", "Hz", "sps", "gqrx_", "20240131_120000"])))
def test_any_name_can_be_read(parts):
    facts = read_name(Path("x" + "".join(parts)))
    assert all(value is None or value >= 0 for value in (facts.rate_hz, facts.center_hz(1e6)))
