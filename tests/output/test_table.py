import io

from rich.console import Console

from bandwatch.output.table import results_table
from tests.output.results import result


def rows(*results):
    Console(file=(screen := io.StringIO()), width=80).print(results_table(results))
    return [" ".join(line.split()) for line in screen.getvalue().splitlines()[2:]]


def test_a_row_shows_the_frequency_or_else_the_signed_offset():
    assert rows(result(1.5, 0.0123, 20e3, center_hz=433.94e6), result(2, 61, 20e3)) == [
        "1.500 s 12.3 ms 433.94 MHz 5 kHz 20 dB OOK 90%",
        "2.000 s 61.00 s +20 kHz 5 kHz 20 dB OOK 90%",
    ]


def test_a_label_is_neither_markup_nor_a_terminal_command():
    (row,) = rows(result(label="[/red]\x1b[2J"))
    assert r"[/red]\x1b[2J" in row
