"""Installed outside the checkout, with the base dependencies only, it classifies a file."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.pipeline.helpers import RATE_HZ, bursts

ROOT = Path(__file__).parents[1]


def run(*command, folder):
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wheel(folder):
    run(find_uv_bin(), "build", ROOT, "--out-dir", folder, folder=folder)  # by way of the sdist
    (path,) = folder.glob("*.whl")
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    packages = {name.split("/")[0] for name in names if ".dist-info/" not in name}
    assert packages == {"bandwatch", "bandwatch_services"}
    assert {"bandwatch/stack/pom.xml", "bandwatch_services/ingest/__init__.py"} <= set(names)
    return path


def git_url(_folder):
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("requirement", [wheel, git_url])
def test_it_classifies_a_file(requirement, tmp_path, monkeypatch):
    for name in "PYTHONPATH", "PYTHONDONTWRITEBYTECODE":
        monkeypatch.delenv(name, raising=False)
    uv, scripts = find_uv_bin(), tmp_path / "venv/bin"
    run(uv, "venv", "--python", sys.executable, "venv", folder=tmp_path)
    pins = ROOT / "constraints.txt"
    run(uv, "pip", "install", "-p", "venv", "-c", pins, requirement(tmp_path), folder=tmp_path)
    (tmp_path / "a.cu8").write_bytes(bursts(2))

    arguments = "classify", "a.cu8", "--rate", RATE_HZ, "--json"
    lines = run(scripts / "bandwatch", *arguments, folder=tmp_path).splitlines()
    assert [json.loads(line)["family"] for line in lines] == ["FSK", "FSK"]

    installed = run(uv, "pip", "freeze", "-p", "venv", folder=tmp_path)
    assert "torch" not in installed and "kafka" not in installed
    if requirement is wheel:  # how it was installed makes no difference to these
        assert "sensor" in run(scripts / "bandwatch", "--help", folder=tmp_path)
        refusal = subprocess.run([scripts / "bandwatch", "up"], capture_output=True, text=True)
        assert "[server] extra" in refusal.stderr
