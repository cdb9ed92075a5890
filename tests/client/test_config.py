import pytest

from bandwatch.client.config import Config, ConfigError, load_config


@pytest.fixture(autouse=True)
def _no_ambient_config(monkeypatch, tmp_path):
    monkeypatch.delenv("BANDWATCH_CONFIG", raising=False)
    monkeypatch.setenv("BANDWATCH_DATA_DIR", str(tmp_path))


def test_the_option_beats_the_variable_which_beats_the_local_stack(tmp_path, monkeypatch):
    with pytest.raises(ConfigError, match="bandwatch up"):
        load_config()
    for name in "client", "variable", "option":
        (tmp_path / f"{name}.toml").write_text(Config({"ingest": f"{name}:1"}).to_toml())
    assert load_config().address("ingest") == "client:1"
    monkeypatch.setenv("BANDWATCH_CONFIG", str(tmp_path / "variable.toml"))
    assert load_config().address("ingest") == "variable:1"
    assert load_config(tmp_path / "option.toml").address("ingest") == "option:1"


def test_a_file_from_a_windows_editor(tmp_path):
    (tmp_path / "client.toml").write_bytes(b'\xef\xbb\xbf# roof\r\n\r\nIngest = "[::1]:7410"\r\n')
    assert load_config().addresses == {"ingest": "[::1]:7410"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"ingest = 127.0.0.1:7410", "line 1"),
        (b'ingset = "a:1"', "'ingset' is not one of"),
        (b'ingest = "a"', "not HOST:PORT"),
        (b'ingest = "a:70000"', "not HOST:PORT"),
        (b"ingest = 7410", "not HOST:PORT"),
        (b'ingest = "a:1"\nINGEST = "b:1"', "twice"),
        (b"version = 2", "version 2"),
        (b"\xff\xfe", "utf-8"),
        (b'history = "a:1"', "no line ingest"),
    ],
)
def test_what_cannot_be_used_is_named(tmp_path, text, cause):
    (tmp_path / "client.toml").write_bytes(text)
    with pytest.raises(ConfigError, match=cause):
        load_config().address("ingest")
