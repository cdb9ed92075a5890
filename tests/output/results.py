from bandwatch.results import Cut, Emission, Result


def result(
    start_s=0.0,
    duration_s=1.0,
    offset_hz=0.0,
    label="OOK",
    cut=Cut.NONE,
    power_dbfs=-20,
    center_hz=None,
):
    emission = Emission(
        f"{start_s}/{offset_hz}",
        "file",
        "0",
        start_s,
        duration_s,
        None,
        center_hz,
        offset_hz,
        5e3,
        20,
        power_dbfs,
        cut,
    )
    return Result(emission, label, label, 0.9, "model")
