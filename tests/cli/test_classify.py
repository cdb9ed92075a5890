import io
import json
import socket
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest
import sigmf

from bandwatch import load_model
from bandwatch.cli.main import main
from tests.recordings.files import (
    CENTER_HZ,
    NAME,
    fsk_burst,
    save_in_every_format,
    stored,
    write_pair,
)

SIGNAL = fsk_burst()
GOOD = f"{NAME}.cs8"
Run = namedtuple("Run", "status out errors")


@pytest.fixture
def classify(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    stored(SIGNAL, "i1").tofile(GOOD)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["bandwatch", "classify", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_:
            main()
        out, errors = capsys.readouterr()
        return Run(exit_.value.code, out, errors.splitlines())

    return run


def results_in(out):
    return [json.loads(line) for line in out.splitlines()]


def test_json_has_a_line_for_each_piece_and_the_table_joins_them(classify):
    first, second = results_in(classify(f"./{GOOD}", "--json").out)
    assert (first["source"], first["cut"], second["cut"]) == (f"./{GOOD}", ["end"], ["start"])
    assert first["start_s"] == pytest.approx(0.08, abs=0.005)
    assert first["center_hz"] == pytest.approx(CENTER_HZ + 40e3, abs=2e3)
    assert first["family"] == "FSK"
    run = classify(GOOD)
    assert (run.status, run.errors) == (0, [])
    assert "1 emission: 1 " in run.out
    assert "433.96" in run.out or "433.959" in run.out


def test_one_signal_in_every_format_gives_one_answer(classify, tmp_path):
    paths = save_in_every_format(tmp_path, SIGNAL)
    expected = results_in(classify(GOOD, "--json").out)
    run = classify(*paths, "--json")
    assert (run.status, run.errors) == (0, [])
    results = results_in(run.out)
    assert [r["source"] for r in results] == [str(path) for path in paths for _ in expected]
    for result, same in zip(results, expected * len(paths), strict=True):
        assert result["label"] == same["label"], result["source"]
        for key in ("start_s", "duration_s", "center_hz", "bandwidth_hz", "snr_db", "confidence"):
            assert result[key] == pytest.approx(
                same[key], abs=0.01, rel=0.01 * (key != "center_hz") + 1e-7
            )


def test_options_override_the_name_and_swapping_mirrors(classify):
    run = classify(
        GOOD, "--json", "--rate", "500k", "--center", "100M", "--swap-iq", "--format", "CS8"
    )
    assert results_in(run.out)[0]["center_hz"] == pytest.approx(100e6 - 80e3, abs=4e3)


def test_an_unknown_tuning_is_null(classify):
    Path(GOOD).rename("plain.cs8")
    assert results_in(classify("plain.cs8", "--rate", "250k", "--json").out)[0]["center_hz"] is None


def test_each_bad_file_gets_one_line_and_stops_no_other(classify):
    Path("empty_250k.cu8").touch()
    Path("folder").mkdir()
    stored(SIGNAL, "u1").tofile("rateless.cu8")
    stored(SIGNAL, "i1").tofile("signed_250k.cu8")
    np.full(9000, np.nan, "f4").tofile("nan_250k.cf32")
    causes = {
        "missing.cu8": "No such file",
        "empty_250k.cu8": "empty",
        "folder": "directory",
        "rateless.cu8": "--rate",
        "signed_250k.cu8": "--format cs8",
        "nan_250k.cf32": "NaN",
    }
    run = classify(*causes, GOOD, "--json")
    assert run.status == 1
    assert {result["source"] for result in results_in(run.out)} == {GOOD}
    for line, (name, cause) in zip(run.errors, causes.items(), strict=True):
        assert line.startswith(f"bandwatch: {name}: ")
        assert cause in line


def test_what_was_found_before_a_fault_is_still_shown(classify):
    np.concatenate([SIGNAL, SIGNAL, [np.nan]], dtype="c8").tofile(f"{NAME}.cf32")
    run = classify(f"{NAME}.cf32", "--sigmf", "copy")
    assert (run.status, len(run.errors)) == (1, 1)
    assert "FSK" in run.out
    assert not list(Path().glob("copy*"))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--rate", "fast"], "'fast' is not a frequency"),
        (["--rate", "0"], "outside"),
        (["--format", "mp3"], "--format 'mp3' is not one of cu8"),
        (["--model", "nothing"], "nothing is neither"),
        (["--model", "no\nthing\x1b"], r"no\nthing\x1b is neither"),
        (["--plot", GOOD], "exists already"),
        (["--sigmf", GOOD], "exists already"),
        ([GOOD, "--plot", "one.png"], "takes a folder"),
    ],
)
def test_a_bad_option_gets_one_line(classify, arguments, words):
    status, out, (error,) = classify(GOOD, *arguments)
    assert (status, out) == (1, "")
    assert words in error


def test_an_interrupt_while_the_command_loads_is_quiet(classify, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("bandwatch.cli.main.build_app", interrupt)
    assert classify(GOOD) == (130, "", [])


@pytest.mark.filterwarnings("error:Glyph")
def test_a_name_in_any_script_is_shown_and_plotted(classify, monkeypatch):
    Path(GOOD).rename("録_250k.cs8")
    monkeypatch.setattr(sys, "stdout", out := io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert classify("録_250k.cs8", "--plot", "plot.png").status == 0
    assert out.buffer.getvalue().startswith(rb"\u9332_250k.cs8")


def test_an_unreachable_server_gets_one_line_however_many_files(classify):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        Path("client.toml").write_text(f'classify = "{address}"\n')
        status, out, (error,) = classify(GOOD, GOOD, "--config", "client.toml")
    assert (status, out) == (1, "")
    assert address in error


def test_the_config_variable_does_not_send_samples_anywhere(classify, monkeypatch):
    monkeypatch.setenv("BANDWATCH_CONFIG", "absent.toml")
    assert classify(GOOD).status == 0


def test_rows_of_an_array_are_each_one_result(classify):
    length = load_model().frame_length
    np.save("frames.npy", SIGNAL[30_000:][: 7 * length].reshape(7, length))
    assert len(results_in(classify("frames.npy", "--json").out)) == 7


def test_the_annotated_copy_keeps_retunes_and_the_users_own_notes(classify, tmp_path):
    captures = [
        {"sample_start": i * len(SIGNAL), "frequency": hz} for i, hz in enumerate([1e8, 2e8])
    ]
    notes = [{"sample_start": 5, "sample_count": 10, "label": "mine"}]
    path = write_pair(
        tmp_path / "own", stored(np.tile(SIGNAL, 2), "<i2"), captures, notes, author="A"
    )
    original = path.read_bytes()
    assert classify(path, "--sigmf", "own").status == classify(path, "--sigmf", ".").status == 1
    assert classify(path, "--sigmf", "copy").status == 0
    assert path.read_bytes() == original
    copy = sigmf.fromfile("copy.sigmf-meta")
    copy.validate()
    assert np.array_equal(copy.read_samples(), np.tile(SIGNAL, 2))
    assert copy.get_global_field("core:author") == "A"
    mine, *found = copy.get_annotations()
    assert mine["core:label"] == "mine"
    middles_hz = [(a["core:freq_lower_edge"] + a["core:freq_upper_edge"]) / 2 for a in found]
    assert middles_hz == pytest.approx([1e8 + 40e3, 2e8 + 40e3], abs=2e3)
    assert [a["core:sample_start"] for a in found] == pytest.approx([20_000, 100_000], abs=1000)


def test_several_files_with_one_stem_each_get_their_own_outputs(classify):
    SIGNAL.tofile(f"{NAME}.cf32")
    run = classify(GOOD, f"{NAME}.cf32", "--plot", "out", "--sigmf", "out", "--json")
    assert (run.status, len(results_in(run.out))) == (0, 4)
    assert sorted(path.name for path in Path("out").iterdir()) == sorted(
        f"{NAME}{copy}.{suffix}"
        for copy in ("", "-2")
        for suffix in ("png", "sigmf-meta", "sigmf-data")
    )
    assert Path(f"out/{NAME}.png").read_bytes().startswith(b"\x89PNG")


def test_a_pipe_is_answered_without_the_slow_imports():
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "bandwatch",
        "classify",
        "-",
        "--rate",
        "250k",
    ]
    run = subprocess.run(
        command, input=bytes(stored(SIGNAL, "u1")), capture_output=True, check=True
    )
    assert b"1 emission" in run.stdout
    imported = {line.split("|")[-1].strip() for line in run.stderr.decode().splitlines()}
    assert "numpy" in imported
    assert not imported & {
        "scipy.signal",
        "scipy.stats",
        "matplotlib",
        "torch",
        "grpc",
        "sigmf",
    }
