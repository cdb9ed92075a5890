"""One signal, and every way of saving it. Outside libraries do the writing wherever they can."""

import json
import struct
import tarfile
import zipfile

import numpy as np
import sigmf
import soundfile

from bandwatch.blocks import FrameBlock
from bandwatch.recordings import ReaderOptions, open_recording

RATE_HZ, CENTER_HZ = 250_000, 433_920_000
NAME = "g001_433.92M_250k"


def fsk_burst(count=80_000, seed=0):
    """FSK at +40 kHz from 0.08 s to 0.3 s, in steps of 1/128, which every format holds exactly."""
    rng = np.random.default_rng(seed)
    t_s = np.arange(count) / RATE_HZ
    frequency_hz = 40e3 + 10e3 * rng.choice([-1, 1], count // 50 + 1).repeat(50)[:count]
    wave = 0.4 * np.exp(2j * np.pi * frequency_hz.cumsum() / RATE_HZ) * ((t_s > 0.08) & (t_s < 0.3))
    noisy = wave.view(float) + rng.normal(0, 0.03, 2 * count)
    return (np.round(noisy * 128) / 128).astype(np.float32).view(np.complex64)


def pairs(samples):
    return samples.view(np.float32).reshape(*samples.shape, 2).astype(float)


def stored(samples, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return pairs(samples).astype(dtype)
    half = 2 ** (8 * dtype.itemsize - 1)
    values = np.clip(np.round(pairs(samples) * half), -half, half - 1)
    return (values + half * (dtype.kind == "u")).astype(dtype)


def read_all(path, **options):
    """Every sample that the blocks of a recording cover."""
    blocks = open_recording(path, ReaderOptions(**options)).blocks("test", "0")
    return np.concatenate(
        [
            b.samples()
            if isinstance(b, FrameBlock)
            else b.samples()[b.lead_samples :][: b.core_samples]
            for b in blocks
        ]
    )


def chunk(chunk_id, body, size=None):
    return (
        chunk_id
        + struct.pack("<I", len(body) if size is None else size)
        + body
        + b"\0" * (len(body) % 2)
    )


def wav_bytes(*chunks, channels=2, rate_hz=RATE_HZ):
    """A 16-bit WAV whose RIFF length is 0, as after a crash."""
    form = struct.pack("<HHIIHH", 1, channels, rate_hz, 2 * channels * rate_hz, 2 * channels, 16)
    return b"RIFF\0\0\0\0WAVE" + chunk(b"fmt ", form) + b"".join(chunks)


def write_pair(stem, data, captures=None, annotations=(), **top):
    top = {"datatype": "ci16_le", "sample_rate": RATE_HZ, "version": "1.2.0"} | top
    captures = [{"sample_start": 0, "frequency": CENTER_HZ}] if captures is None else captures

    def core(fields):
        return {f"core:{key}": value for key, value in fields.items() if value is not None}

    meta = {
        "global": core(top),
        "captures": [*map(core, captures)],
        "annotations": [*map(core, annotations)],
    }
    stem.with_name(top.get("dataset") or stem.name + ".sigmf-data").write_bytes(bytes(data))
    path = stem.with_name(stem.name + ".sigmf-meta")
    path.write_text(json.dumps(meta))
    return path


_RAW = {
    "u1": "cu8 uc8 data complex16u CU8",
    "i1": "cs8 sc8 c8 complex16s",
    "<i2": "cs16 sc16 c16 complex32s",
    "<u2": "cu16 complex32u",
    "<i4": "cs32 sc32 c32",
    "<f4": "cf32 fc32 cfile complex",
    "<f8": "cf64 fc64",
}


def save_in_every_format(folder, samples):
    """Each file says its own rate and frequency, in its name or inside."""
    paths = []

    def save(name, data):
        (folder / name).write_bytes(bytes(data))
        paths.append(folder / name)

    for dtype, extensions in _RAW.items():
        for index, extension in enumerate(extensions.split()):
            save(f"raw{index}_{NAME}.{extension}", stored(samples, dtype))
    save(f"gqrx_20240131_120000_{CENTER_HZ}_{RATE_HZ}_fc.raw", samples)

    for container in ("WAV", "WAVEX", "RF64"):
        for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"):
            paths.append(folder / f"{container}-{subtype}_{CENTER_HZ}Hz.wav")
            values = stored(samples, "<i2") if "PCM" in subtype else pairs(samples)
            soundfile.write(paths[-1], values, RATE_HZ, subtype, format=container)
    data = bytes(stored(samples, "<i2"))
    auxi = chunk(b"auxi", bytes(32) + struct.pack("<I", CENTER_HZ) + bytes(128))
    xml = f'<?xml version="1.0"?><Definition RadioCenterFreq="{CENTER_HZ}"/>'.encode("utf-16-le")
    save("auxi.wav", wav_bytes(chunk(b"JUNK", b"odd"), auxi, chunk(b"data", data)))
    save("xml.wav", wav_bytes(chunk(b"auxi", xml), chunk(b"data", data)))
    save("trailing.wav", wav_bytes(chunk(b"data", data), chunk(b"LIST", bytes(501)), auxi))
    for size in (0, 4000, 0xFFFFFFFF):
        save(f"length{size}.wav", wav_bytes(auxi, chunk(b"data", data, size)))
    four = np.hstack([stored(samples, "<i2"), stored(samples[::-1].copy(), "<i2")])
    save("four.wav", wav_bytes(auxi, chunk(b"data", bytes(four)), channels=4))
    stamped = [
        chunk(b"kiwi", bytes(10)) + chunk(b"data", data[i : i + 2048])
        for i in range(0, len(data), 2048)
    ]
    save(f"20240131T120000Z_{CENTER_HZ}_iq.wav", wav_bytes(*stamped))

    datatypes = {"cu8": "u1", "ci8": "i1", "ci16_le": "<i2", "ci16_be": ">i2", "cu16_be": ">u2"}
    datatypes |= {
        "cu32_le": "<u4",
        "ci32_be": ">i4",
        "cf32_le": "<f4",
        "cf32_be": ">f4",
        "cf64_le": "<f8",
    }
    for datatype, dtype in datatypes.items():
        paths.append(write_pair(folder / datatype, stored(samples, dtype), datatype=datatype))
    paths.append(folder / "cf32_le.sigmf-data")
    paths.append(write_pair(folder / "channels", four, num_channels=2))
    headed = [{"sample_start": at, "frequency": CENTER_HZ, "header_bytes": 5} for at in (0, 30_000)]
    framed = b"head1" + data[:120_000] + b"head2" + data[120_000:] + b"the end"
    paths.append(
        write_pair(folder / "headed", framed, headed, dataset="headed.bin", trailing_bytes=7)
    )
    paths.append(folder / "library.sigmf")
    sigmf.fromfile(folder / "cf32_le.sigmf-meta").archive(str(paths[-1]))
    members = [folder / f"ci16_le.sigmf-{part}" for part in ("data", "meta")]
    for compression in ("gz", "xz"):
        paths.append(folder / f"packed.sigmf.{compression}")
        with tarfile.open(paths[-1], f"w:{compression}") as archive:
            for member in members:
                archive.add(member, f"./deep/er/{member.name}")
    paths.append(folder / "packed.sigmf.zip")
    with zipfile.ZipFile(paths[-1], "w", zipfile.ZIP_DEFLATED) as archive:
        for member in members:
            archive.write(member, member.name)

    arrays = [
        samples,
        samples.astype(">c16"),
        samples[:, None],
        samples[None],
        stored(samples, "<i2"),
    ]
    arrays += [pairs(samples).T, np.ascontiguousarray(pairs(samples).T), stored(samples, "<f2")]
    for index, array in enumerate(arrays):
        paths.append(folder / f"array{index}_{NAME}.npy")
        np.save(paths[-1], array)
    return paths
