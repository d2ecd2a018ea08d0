"""The validator is only worth something if it fails."""

import pytest

from validator import Resolved, Version, validate


def row(key, updated, balance):
    return Version("t", (key,), updated, balance and {"balance": balance})


SCAN = [row(1, 10, 5), row(2, 10, 5), Resolved(15)]
PAYMENT = [row(1, 20, 4), row(2, 20, 6)]
END = [Resolved(30)]


def check(*partitions):
    table = {(1,): {"balance": 4}, (2,): {"balance": 6}}
    validate(partitions, {"t": table}, lambda version: version.after["balance"], 10)


def test_repeats_are_legal():
    check(SCAN + PAYMENT + SCAN + PAYMENT + END)


@pytest.mark.parametrize(
    ("partitions", "complaint"),
    [
        ([SCAN + PAYMENT + [row(1, 18, 4)] + END], "out of order"),
        ([SCAN + PAYMENT + [row(1, 20, 3)] + END], "repeat differs"),
        ([SCAN + END + PAYMENT], "at or below resolved"),
        ([SCAN + PAYMENT[:1] + END], "bank is off"),
        ([SCAN + END], "replay differs"),
        ([SCAN + PAYMENT + SCAN + END], "replay differs"),
        ([SCAN + END, PAYMENT + END], "key moved"),
        ([SCAN + PAYMENT + END, []], "no resolved"),
    ],
)
def test_each_broken_promise_is_caught(partitions, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check(*partitions)
