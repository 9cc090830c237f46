import random

import pytest

from tfmacenv.units import GB, KB, MB
from tfmacenv.watch.detectors import GrowthDetector, History, StallDetector


def warnings(footprint, seconds, period=1.01):
    detector, times = GrowthDetector(), [i * period for i in range(int(seconds / period))]
    return [(t, rate) for t in times if (rate := detector.add(t, int(20 * MB + footprint(t))))]


@pytest.mark.parametrize("start", [0, 4, 100.5])
@pytest.mark.parametrize("lump", [0.1, 5, 10])
def test_ten_megabytes_a_second_warns_within_a_minute(start, lump):
    at, rate = warnings(lambda t: max(0, t - start) // lump * lump * 10 * MB, start + 90)[0]
    assert at - start <= 60 + (lump if lump > 5 else 0)
    assert 5 * MB < rate < 13 * MB


@pytest.mark.parametrize("start", [0, 3, 8, 14, 200])
@pytest.mark.parametrize("rate", [10 * MB, 200 * MB])
def test_an_import_then_half_a_minute_of_loading_does_not_warn(start, rate):
    def footprint(t):
        return min(t, 4) * 100 * MB + min(max(0, t - start), 30) * rate

    assert not warnings(footprint, 900)


def test_batches_that_come_and_go_do_not_warn():
    noise = random.Random(2)
    assert not warnings(lambda t: GB + t % 40 * 20 * MB + noise.randrange(50 * MB), 7200)


def test_a_slow_leak_under_noise_is_seen_over_hours():
    noise = random.Random(3)
    at, rate = warnings(lambda t: GB + t * 100 * KB + noise.randrange(200 * MB), 7200)[0]
    assert at <= 5500
    assert rate == pytest.approx(100 * KB, rel=0.2)


def test_it_warns_again_only_when_the_footprint_has_doubled():
    assert len(warnings(lambda t: t * 10 * MB, 300)) == 3


def stalls(readings):
    detector = StallDetector(300)
    return [i + 1 for i, (cpu, gpu) in enumerate(readings) if detector.add(1, cpu, gpu)]


def test_a_stall_is_five_idle_minutes_and_is_told_once():
    assert stalls([(1, 90)] * 10 + [(0.01, 2)] * 900) == [310]
    assert stalls([(0, None)] * 299 + [(1, None)] + [(0, None)] * 299) == []


def test_work_on_either_device_is_no_stall_and_a_heartbeat_is_no_work():
    assert stalls([(0, 80)] * 900) == []
    assert stalls([(0.1, 0)] * 900) == []
    assert stalls(([(0.1, 0)] + [(0, 0)] * 29) * 11) == [300]


def test_history_spans_the_run_in_bounded_room():
    history = History(100)
    for second in range(100_000):
        history.add(second)
    items = history.items()
    assert 50 <= len(items) <= 101
    assert (items[0], items[-1]) == (0, 99_999)
    assert len({b - a for a, b in zip(items, items[1:-1])}) == 1
