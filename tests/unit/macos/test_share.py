"""Which processes a Mac ends to keep a sandbox to its share of the gate."""

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.seatbelt import share


def to(port, count, first=50000):
    return {(first + number, port) for number in range(count)}


@pytest.mark.parametrize(
    ("held", "ended"),
    [
        ({1: to(21002, 200), 2: to(21003, 56)}, []),
        ({1: to(21002, 200), 2: to(21003, 57)}, [1]),
        ({1: to(21002, 10), 2: to(21002, 4000, 51000), 3: to(21003, 300)}, [2, 3]),
        ({1: to(21002, 200), 2: to(21002, 200)}, []),
        ({1: to(8080, 1000)}, []),
    ],
)
def test_the_largest_holders_go_until_the_rest_fit(held, ended):
    assert share.to_end(held, (21002, 21003)) == ended
