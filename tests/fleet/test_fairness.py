"""Admission, in simulated time, before a pipeline that works first in, first out."""

import itertools
from collections import defaultdict, deque
from concurrent.futures import Future
from types import SimpleNamespace

import pytest

from bandwatch.fleet.fairness import FairShare
from bandwatch.messaging.offsets import Span
from bandwatch.messaging.topics import MIB

STEP_S, DONGLE, FLAT_OUT = 0.05, 5, 200  # rates are in blocks of 1 MiB a second
TOPICS = "iq", "features", "results"


@pytest.fixture
def simulate(monkeypatch):
    clock = SimpleNamespace(now_s=1000.0)
    monkeypatch.setattr(
        "bandwatch.fleet.fairness.time", SimpleNamespace(monotonic=lambda: clock.now_s)
    )

    def simulate(rates, speeds=(60, 600, 600), seconds=60):
        """By sensor: its worst lag after the first 10 s, and the blocks a second that it sent."""
        queues, ends, commits = [deque() for _ in TOPICS], [0] * 3, [0] * 3
        sent, lags_s, credit = defaultdict(int), defaultdict(float), [0.0] * 3

        def spans():
            return {(name, 0): Span(0, commits[n], ends[n]) for n, name in enumerate(TOPICS)}

        shares = FairShare(spans, lambda: {name for name in rates if name.startswith("live")})
        for step in range(round(seconds / STEP_S)):
            clock.now_s += STEP_S
            for _, (name, rate) in itertools.product(
                range(round(FLAT_OUT * STEP_S)), rates.items()
            ):
                if sent[name] < rate * step * STEP_S and shares.may_send(name):
                    shares.in_turn(name, MIB, lambda _: Future(), lambda: True).set_result(None)
                    queues[0].append((name, sent[name] / rate))
                    sent[name] += 1
                    ends[0] += 1
            for stage, queue in enumerate(queues):
                credit[stage] = credit[stage] % 1 + speeds[stage] * STEP_S
                for _ in range(min(int(credit[stage]), len(queue))):
                    name, heard_s = block = queue.popleft()
                    if stage < 2:
                        queues[stage + 1].append(block)
                        ends[stage + 1] += 1
                    elif step * STEP_S > 10:
                        lags_s[name] = max(lags_s[name], step * STEP_S - heard_s)
                if step % 5 == -stage % 5:
                    commits[stage] = ends[stage] - len(queue)
            if step % 4 == 0:
                shares.look()
        return lags_s, {name: count / seconds for name, count in sent.items()}

    return simulate


@pytest.mark.parametrize("speeds", [(60, 600, 600), (600, 60, 600), (600, 600, 60), (15, 99, 99)])
def test_a_replay_takes_what_a_live_sensor_leaves_whichever_stage_is_slowest(simulate, speeds):
    lags_s, rates = simulate({"replay": FLAT_OUT, "live": DONGLE}, speeds)
    assert 0 < lags_s["live"] < 3
    assert rates["replay"] > 0.75 * (min(speeds) - DONGLE)


def test_live_sensors_go_before_any_number_of_replays_which_share_alike(simulate):
    replays = {f"replay {number}": FLAT_OUT for number in range(20)}
    lags_s, rates = simulate(replays | {"live 1": 4 * DONGLE, "live 2": DONGLE})
    assert 0 < lags_s["live 1"] < 3 and 0 < lags_s["live 2"] < 3
    shares = [rates[name] for name in replays]
    assert max(shares) < 1.5 * min(shares)


def test_a_recording_in_real_time_keeps_up_beside_a_replay(simulate):
    lags_s, _ = simulate({"replay": FLAT_OUT, "paced": DONGLE})
    assert 0 < lags_s["paced"] < 3


@pytest.mark.parametrize("hogs", [["live a"], ["live a", "live b"]])
def test_live_sensors_that_send_too_much_hold_up_only_themselves(simulate, hogs):
    lags_s, rates = simulate(dict.fromkeys(hogs, 100) | {"live": DONGLE})
    assert 0 < lags_s["live"] < 3
    assert min(rates[name] for name in hogs) > 0.85 * (60 - DONGLE) / len(hogs)


def test_while_the_pipeline_stands_still_kafka_takes_the_backlog_and_the_live_first(simulate):
    _, rates = simulate({"replay": FLAT_OUT, "live 1": 50, "live 2": 1}, (0, 0, 0), 20)
    assert rates["live 1"] > 49 and rates["replay"] < 1
    assert simulate({"replay": 50}, (0, 0, 0), 20)[1]["replay"] > 49


def test_a_live_sensor_that_has_to_wait_is_named():
    shares, wishes = FairShare(dict, lambda: {"large", "small"}), iter([True, False])
    shares.look()
    shares.in_turn("large", 50 * MIB, lambda _: Future(), lambda: True)
    shares.in_turn("small", MIB, lambda _: Future(), lambda: True)
    assert not shares.held_back()
    shares.in_turn("large", MIB, lambda _: Future(), lambda: next(wishes))
    assert shares.held_back() == {"large"}
