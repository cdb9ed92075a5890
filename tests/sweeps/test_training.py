import numpy as np
import pytest
import torch

from bandwatch.analysis import preprocess
from bandwatch.dsp.framing import Framing
from bandwatch.models.model import Model
from bandwatch.sweeps.blocks import PsdBlock, PsdStream
from bandwatch.sweeps.candidates import Candidates
from bandwatch.sweeps.cutting import cut_psd_blocks
from bandwatch.sweeps.layout import FULL_LENGTH, arrange
from bandwatch.sweeps.logs import read_sweeps
from bandwatch.sweeps.spectrum import average_sweeps
from bandwatch.sweeps.views import view_candidates
from bandwatch.training.augmentation import mirror_cells
from bandwatch.training.dataset import DataSetError
from bandwatch.training.datasets import open_dataset
from bandwatch.training.job import Job, train
from tests.sweeps.logs import write_log


def write_electrosense(folder, sensors):
    rng = np.random.default_rng(0)
    for sensor in range(sensors):
        day = folder / f"sensor{sensor}" / "Sep_4"
        day.mkdir(parents=True)
        for name, bins in {"88_108_fm_Esp_88_108": 21, "770_80_dvbt_Jap_770_803": 2500}.items():
            np.save(day / f"SpectrumBands_{name}.npy", rng.normal(-30, 1, (32 // sensors, bins)))
        np.save(day / "SpectrumBands_390_395_tetra_Esp_390_395.npy", np.empty((5, 0)))
    return str(folder)


def test_electrosense_holds_out_whole_sensors_and_pads_with_zeros(tmp_path):
    data = open_dataset(write_electrosense(tmp_path, 8), Framing())
    assert data.labels == ("DVB", "WFM")
    assert data.frames.shape == (64, 1, 2000)
    assert not data.frames[data.targets == 1][:, 0, 21:].any()
    assert [len(set(rows // 8)) for rows in (data.train, data.validation, data.test)] == [6, 1, 1]


def test_a_file_that_is_no_matrix_is_named(tmp_path):
    (tmp_path / "SpectrumBands_1_2_fm_Esp_1_2.npy").write_text("hello")
    with pytest.raises(DataSetError, match=r"Esp_1_2\.npy is not a NumPy array"):
        open_dataset(str(tmp_path), Framing())


@pytest.mark.parametrize(
    ("architecture", "source", "length"),
    [
        ("dae", None, 2000),
        ("dae", "sweep-simulator", 64),
        ("bandnet", "sweep-simulator", FULL_LENGTH),
    ],
)
def test_a_trained_model_takes_the_bands_of_a_log(tmp_path, architecture, source, length):
    source = source or write_electrosense(tmp_path / "bands", 1)
    data = open_dataset(source, Framing(length), examples=300)
    job = Job(architecture, "paper", changes={"epochs": 1, "batch_size": 32})
    model = Model(train(job, data, tmp_path / "model"))
    sweeps = read_sweeps([write_log(tmp_path, 88, [("WFM", 90.5)]).read_bytes()])
    (features,) = preprocess(next(cut_psd_blocks(PsdStream("log", "0"), sweeps)), model)
    assert features.inputs.shape[1:] == (1, 1, length)
    probabilities = model.probabilities(features.inputs, features.measures)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)


def test_mirrored_cells_are_the_cells_of_the_mirrored_spectrum():
    def frames(levels_db, seams, low, high):
        stream, data = PsdStream("log", "0"), levels_db.astype("<f4").tobytes()
        block = PsdBlock(stream, 0, 3, (0, 1), 1e8, 1e5, 0, 200, seams, data)
        band = Candidates(np.array([low]), np.array([high]), np.zeros(1))
        views = view_candidates(average_sweeps(block), band)
        return torch.from_numpy(arrange(views.cells, views.measures, FULL_LENGTH)[0])

    levels_db = np.random.default_rng(0).normal(0, 3, (4, 200))
    plain = frames(levels_db, (70, 95, 120), 88, 104)
    mirrored = frames(levels_db[:, ::-1], (80, 105, 130), 96, 112)
    torch.manual_seed(0)
    batch = mirror_cells(plain.expand(16, 1, 1, -1)).flatten(1)
    is_plain, is_mirrored = ((abs(batch - one) < 1e-4).all(dim=1) for one in (plain, mirrored))
    assert (is_plain ^ is_mirrored).all() and is_plain.any() and is_mirrored.any()
