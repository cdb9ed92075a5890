import pytest

from bandwatch.serving.settings import SettingsError, load_settings


def test_options_beat_the_environment(monkeypatch):
    monkeypatch.setenv("BANDWATCH_KAFKA", "a:1, b:2")
    monkeypatch.setenv("BANDWATCH_PORT", "1000")
    monkeypatch.setenv("BANDWATCH_KAFKA_BUDGET", "5GiB")
    monkeypatch.setenv("BANDWATCH_MODEL", '["dae", "runs/10:30"]')
    settings = load_settings(port=2000, kafka=None)
    assert (settings.kafka, settings.port, settings.kafka_budget) == ("a:1,b:2", 2000, 5 * 2**30)
    assert settings.model == ("dae", "runs/10:30")


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("HOST", "0.0.0.0", "no TLS"),
        ("HOST", "::", "no TLS"),
        ("PORT", "70000", "65535"),
        ("KAFKA", "localhost", "HOST:PORT"),
        ("KAFKA_BUDGET", "10MB", "at least"),
        ("KAFKA_BUDGET", "plenty", "could not parse"),
        ("PARTITIONS", "64", "at least"),
    ],
)
def test_a_bad_setting_is_named(monkeypatch, name, value, cause):
    monkeypatch.setenv(f"BANDWATCH_{name}", value)
    with pytest.raises(SettingsError, match=cause) as caught:
        load_settings()
    assert f"BANDWATCH_{name}" in str(caught.value)
