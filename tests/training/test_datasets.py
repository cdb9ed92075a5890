import os
import pickle
import tracemalloc
from contextlib import suppress
from dataclasses import replace

import h5py
import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st

from bandwatch.dsp.framing import Framing
from bandwatch.output.sigmf import write_sigmf
from bandwatch.recordings import Annotation
from bandwatch.training.dataset import DataSetError
from bandwatch.training.datasets import open_dataset
from bandwatch.training.datasets.annotated import split_recordings
from bandwatch.training.datasets.emissions import save_emissions, simulate
from bandwatch.training.datasets.families import family_of
from bandwatch.training.datasets.ready_cut import split_in_blocks
from bandwatch.training.datasets.selection import with_named_classes, without_family
from bandwatch.training.job import Job
from benchmarks.training_memory import write_2018_layout


def opened(path):
    return open_dataset(str(path), Framing())


def components(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def radioml_dict():
    keys = [(name, snr) for name in ("QPSK", "AM-DSB") for snr in (2, -20)]
    return {key: components(16, 2, 128, seed=seed) for seed, key in enumerate(keys)}


def python2_pickle(groups):
    """As cPickle wrote RadioML 2016: protocol 0, with the samples in a byte string."""
    text = "(d"
    for (name, snr), values in groups.items():
        shape = "".join(f"I{size}\n" for size in values.shape)
        text += (
            f"(S'{name}'\nI{snr}\ntcnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\n"
            f"(I0\ntS'b'\ntR(I1\n({shape}tcnumpy\ndtype\n(S'f4'\nI0\nI1\ntR"
            f"(I3\nS'<'\nNNNI-1\nI-1\nI0\ntbI00\nS{repr(values.tobytes())[1:]}\ntbs"
        )
    return f"{text}.".encode()


@pytest.mark.parametrize("protocol", ["Python 2", 0, 2, 4, 5])
def test_radioml_2016_pickles_are_read(protocol, tmp_path):
    groups = radioml_dict()
    content = python2_pickle(groups)
    if protocol != "Python 2":
        stored = {(name, np.int64(snr)): np.asfortranarray(x) for (name, snr), x in groups.items()}
        content = pickle.dumps(stored, protocol)
    (tmp_path / "RML2016.10a_dict.pkl").write_bytes(content)
    data = opened(tmp_path)
    assert (data.labels, data.families) == (("AM-DSB", "QPSK"), ("AM", "PSK"))
    for (name, snr), values in groups.items():
        rows = (data.targets == data.labels.index(name)) & (data.snr_db == snr)
        np.testing.assert_array_equal(data.frames[rows, 0], values[:, 0] + 1j * values[:, 1])


def test_a_pickle_runs_no_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "set.pkl").write_bytes(pickle.dumps({("QPSK", 0): MakesFolder()}))
    with pytest.raises(DataSetError, match=r"would run .*mkdir.*only arrays"):
        opened(tmp_path / "set.pkl")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({("QPSK", 0): np.array([None])}, "not of real numbers"),
        ({("QPSK", 0): components(8, 3, 128)}, r"shape \(8, 3, 128\)"),
        ({("QPSK", 0): components(8, 2, 4)}, "frames of 4"),
        ({("QPSK", 0): components(8, 2, 128) * np.nan}, "NaN"),
        ({("A", 0): components(8, 2, 128), ("B", 0): components(8, 2, 64)}, "mixes frames"),
        (dict.fromkeys([("A", 0), ("B", 0)], components(8, 2, 128)), "same frames"),
        ({"QPSK": components(8, 2, 128)}, "does not hold a dict from"),
        ([1, 2], "does not hold a dict from"),
    ],
)
def test_a_pickle_of_the_wrong_shape_is_refused_with_the_cause(content, cause, tmp_path):
    (tmp_path / "set.pkl").write_bytes(pickle.dumps(content))
    with pytest.raises(DataSetError, match=cause):
        opened(tmp_path / "set.pkl")


@pytest.fixture(scope="module")
def one_of_each(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sets")
    (folder / "set.pkl").write_bytes(pickle.dumps(radioml_dict()))
    np.savez_compressed(folder / "set.npz", X=components(4, 2, 32), mod=[*"AABB"], snr=[0] * 4)
    write_2018_layout(folder / "set.h5", 1, 32)
    return sorted(folder.iterdir())


@given(st.integers(0, 2), st.integers(-300, 300), st.binary(max_size=4), st.booleans())
def test_a_damaged_file_is_read_or_refused_in_a_line(one_of_each, which, at, patch, is_cut):
    content, damaged = one_of_each[which].read_bytes(), one_of_each[which].with_stem("damaged")
    damaged.unlink(missing_ok=True)
    damaged.write_bytes(content[:at] + patch + (b"" if is_cut else content[at:][len(patch) :]))
    with suppress(DataSetError):
        data = opened(damaged)
        assert np.isfinite(data.frames[np.arange(len(data.targets))]).all()


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"X": components(4, 2, 128)}, "no array named mod or snr"),
        ({"X": components(4, 256), "mod": [*"AABB"], "snr": [0] * 4}, r"shape \(4, 256\)"),
        ({"X": components(4, 2, 128), "mod": [*"AB"], "snr": [0] * 4}, "for 4 frames"),
        ({"X": components(1, 2, 128), "mod": np.array([None]), "snr": [0]}, "Object arrays"),
    ],
)
def test_an_npz_of_the_wrong_shape_is_refused_with_the_cause(arrays, cause, tmp_path):
    np.savez(tmp_path / "set.npz", **arrays)
    with pytest.raises(DataSetError, match=cause):
        opened(tmp_path / "set.npz")


def test_what_is_no_data_set_is_refused(one_of_each, tmp_path):
    (tmp_path / "RML.tar.bz2").touch()
    for path, cause in [
        (tmp_path / "absent", "no file or folder"),
        (tmp_path, "does not hold"),
        (tmp_path / "RML.tar.bz2", "unpack"),
        (one_of_each[0].parent, "several data sets"),
    ]:
        with pytest.raises(DataSetError, match=cause):
            opened(path)


def test_radioml_2018_is_read_in_the_true_class_order(tmp_path):
    write_2018_layout(tmp_path / "GOLD.hdf5", 16)
    data = opened(tmp_path / "GOLD.hdf5")
    assert data.labels[:4] == ("OOK", "4ASK", "8ASK", "BPSK")
    assert (data.labels[12], data.labels[21:]) == ("16QAM", ("FM", "GMSK", "OQPSK"))
    normal = with_named_classes(data, "normal")
    assert len(normal.labels) == 11
    with h5py.File(tmp_path / "GOLD.hdf5") as file:
        rows = normal.test
        np.testing.assert_array_equal(normal.frames[rows][:, 0], file["X"][rows] @ [1, 1j])
        columns = set(file["Y"][rows].argmax(axis=1))
        assert columns == {0, 1, 3, 4, 5, 12, 18, 20, 21, 22, 23}
        named = [normal.labels[target] for target in normal.targets[rows]]
        assert named == [data.labels[column] for column in file["Y"][rows].argmax(axis=1)]


def test_radioml_2018_of_the_wrong_shape_is_refused(tmp_path):
    with h5py.File(tmp_path / "set.h5", "w") as file:
        file["X"], file["Y"], file["Z"] = components(4, 64, 2), np.eye(4), np.zeros((4, 1))
    with pytest.raises(DataSetError, match=r"shapes \(4, 4\).*not \(4, 24\)"):
        opened(tmp_path / "set.h5")


def test_training_on_ten_times_the_file_holds_no_more_of_it(tmp_path):
    """Arrays are traced, since a process's peak varies by more than these files' size."""
    peaks, sizes = [], []
    for rows_per_group in (16, 16, 160):  # the first run also imports
        path = tmp_path / f"{len(peaks)}.hdf5"
        write_2018_layout(path, rows_per_group)
        tracemalloc.start()
        Job("compact", changes={"epochs": 1, "batch_size": 32}).trainer(opened(path)).run_epoch()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        sizes.append(path.stat().st_size)
    assert peaks[2] - peaks[1] < (sizes[2] - sizes[1]) / 4


def write_rf1024(folder, parts):
    for split, values in parts.items():
        name = split.title()
        scipy.io.savemat(folder / f"{split}Data.mat", {f"Packet{name}Data": values})
        labels = np.arange(len(values))[:, None] % 2
        scipy.io.savemat(folder / f"{split}Labels.mat", {f"{name}Labels": labels})


@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1)])
def test_rf1024_keeps_its_own_split(axes, tmp_path):
    values = components(12, 2, 1024)
    parts = np.split(values.transpose(axes).astype(float), [6, 8])
    write_rf1024(tmp_path, dict(zip(["train", "val", "test"], parts, strict=True)))
    data = opened(tmp_path)
    assert [len(rows) for rows in (data.train, data.validation, data.test)] == [6, 2, 4]
    np.testing.assert_array_equal(data.frames[:, 0], values[:, 0] + 1j * values[:, 1])
    (tmp_path / "valLabels.mat").unlink()
    with pytest.raises(DataSetError, match=r"valLabels\.mat"):
        opened(tmp_path)


def test_copies_of_a_frame_stay_on_one_side(tmp_path):
    values = components(40, 2, 64)
    write_rf1024(tmp_path, {"train": values[:36], "val": values[32:], "test": values[32:]})
    data = opened(tmp_path)
    sides = [set(data.frames[rows, 0, 0]) for rows in (data.train, data.validation, data.test)]
    assert list(map(len, sides)) == [28, 4, 8]
    assert len(set.union(*sides)) == 40


@given(
    st.lists(st.tuples(st.integers(0, 1), st.sampled_from([0, np.nan])), min_size=1, max_size=90)
)
def test_neighbours_in_a_group_are_never_on_two_sides(groups):
    targets, snr_db = np.array(groups).T
    position = np.arange(len(targets))[::-1]
    side = np.full(len(targets), np.nan)
    for number, rows in enumerate(split_in_blocks(targets, snr_db, position)):
        side[rows] = number
    keys = 2 * targets + np.isnan(snr_db)
    for key in set(keys):
        in_order = side[keys == key][::-1]
        assert not (np.abs(np.diff(in_order)) > 0).any()
        assert (in_order == 0).sum() == len(in_order) * 3 // 4


def test_no_half_frame_of_the_real_radioml_set_is_on_two_sides(shared_data):
    data = opened(shared_data / "radioml")
    assert [len(rows) for rows in (data.train, data.validation, data.test)] == [52140, 8520, 8600]
    train, validation, test = (
        {half.tobytes() for half in data.frames[rows].reshape(-1, 64)}
        for rows in (data.train, data.validation, data.test)
    )
    assert len(train) < 1.1 * len(data.train)  # so neighbours do share their halves
    assert not (train & validation or train & test or validation & test)


def test_simulated_emissions_are_saved_and_split_by_scene(tmp_path):
    framing = Framing(64, 3.0, ((1, 2), (4, 1)))
    arrays = simulate(40, framing, 0, 1)
    save_emissions(tmp_path / "saved.npz", arrays, framing)
    data = opened(tmp_path / "saved.npz")
    assert data.framing == framing
    np.testing.assert_array_equal(data.frames, arrays["frames"])
    scenes = [set(arrays["scene"][rows]) for rows in (data.train, data.validation, data.test)]
    assert sum(map(len, scenes)) == len(set(arrays["scene"]))


def test_annotations_label_the_emissions_inside_them(tmp_path):
    rate_hz, time_s = 250e3, np.arange(50_000) / 250e3
    for seed in range(3):
        samples = components(len(time_s), 2, seed=seed) @ [0.01, 0.01j]
        for offset_hz, start_s, level in [(40e3, 0.02, 1), (-70e3, 0.02, 0.5), (-20e3, 0.12, 0.1)]:
            is_on = (start_s < time_s) & (time_s < start_s + 0.05)
            samples += level * is_on * np.exp(2j * np.pi * offset_hz * time_s)
        notes = [
            Annotation(0.01, 0.07, 40e3, 20e3, "door"),
            Annotation(0.11, 0.07, None, None, "key"),
        ]
        write_sigmf(tmp_path / f"take {seed}", samples.astype(np.complex64), rate_hz, 434e6, notes)
    (tmp_path / "._take 0.sigmf-meta").write_bytes(b"\0\5\x16\7")
    data = opened(tmp_path)
    assert data.labels == data.families == ("door", "key")
    assert data.targets.tolist().count(0) == data.targets.tolist().count(1) == 3
    louder_db = data.snr_db[data.targets == 0].mean() - data.snr_db[data.targets == 1].mean()
    assert louder_db > 5
    assert data.validation.tolist() == [2, 3]


def test_recordings_are_held_out_whole_unless_a_label_has_too_few():
    recordings = np.repeat(np.arange(9), 32)
    blocks = np.tile(np.arange(32), 9)
    train, validation, test = split_recordings((recordings == 8).astype(int), recordings, blocks)
    assert [set(recordings[rows]) for rows in (validation, test)] == [{1, 8}, {5, 8}]
    assert not {1, 5} & set(recordings[train])
    of_last = [blocks[rows][recordings[rows] == 8].tolist() for rows in (train, validation, test)]
    assert of_last == [list(range(24)), [25, 26, 27], [29, 30, 31]]


def test_a_family_can_be_left_out(toy):
    data = without_family(replace(toy, name="toy"), "ook")
    assert data.labels == ("CARRIER", "QPSK")
    np.testing.assert_array_equal(data.train, toy.train[toy.targets[toy.train] != 1])
    np.testing.assert_array_equal(2 * data.targets[data.train], toy.targets[data.train])
    with pytest.raises(DataSetError, match="no family FM; it has CARRIER, OOK, PSK"):
        without_family(toy, "FM")
    with pytest.raises(DataSetError, match="no class 8PSK"):
        with_named_classes(toy, "OOK, 8PSK")


def test_families_follow_from_names():
    expected = {
        **{"QAM16": "QAM", "32APSK": "QAM", "PAM4": "OOK", "4ASK": "OOK", "OQPSK": "PSK"},
        **{"CPFSK": "FSK", "GMSK": "FSK", "WBFM": "FM", "AM-SSB-SC": "AM", "am_dsb": "AM"},
        **{"amplifier": "amplifier", "Brook": "Brook", "task light": "task light"},
    }
    assert {label: family_of(label) for label in expected} == expected
