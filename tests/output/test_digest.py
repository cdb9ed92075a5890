from bandwatch.joining import join_results
from bandwatch.output import digest as digest_module
from bandwatch.output.digest import Digest
from bandwatch.results import Cut
from tests.output.results import result


def pieces(block_count):
    """A carrier throughout, bursts that straddle two blocks, and ever louder blips."""
    for block in range(block_count):
        yield result(block, 1, 50e3, "CARRIER", Cut.START | Cut.END)
        if block % 2:
            yield result(block, 0.25, -20e3, "2FSK", Cut.START, -90)
        else:
            yield result(block + 0.5, 0.5, -20e3, "2FSK", Cut.END, -90)
        yield result(block + 0.1, 0.1, 0, "OOK", power_dbfs=-50 + block / 10)


def test_joining_as_pieces_come_gives_what_joining_at_once_does():
    wholes = []
    digest = Digest(wholes.append)
    for piece in pieces(100):
        digest.add(piece)
    assert len(wholes) > 145  # handed on, not held
    digest.finish()

    def spans(results):
        return sorted((r.emission.id, r.emission.duration_s, r.label) for r in results)

    assert spans(wholes) == spans(join_results(pieces(100))) == spans(digest.shown)
    assert digest.summary() == "151 emissions: 100 OOK, 50 2FSK, 1 CARRIER."


def test_past_the_limit_the_strongest_are_shown_and_all_are_counted(monkeypatch):
    monkeypatch.setattr(digest_module, "MAX_SHOWN", 3)
    digest = Digest()
    for piece in pieces(100):
        digest.add(piece)
    digest.finish()
    assert [shown.emission.start_s for shown in digest.shown] == [0, 98.1, 99.1]
    assert digest.summary().startswith("151 emissions")
    assert "3 strongest" in digest.summary()
