"""Commits both ways, with a jail on a real FreeBSD kernel."""

from tests.support import exchange

NAME, SOURCE = "klt-commits", "/klt/commits"


def sandboxes(operator):
    operator.sh(exchange.SOURCE.format(path=SOURCE))
    return [{"name": NAME, "workspace": SOURCE}]


def test_commits_go_both_ways(operator):
    exchange.walk(operator, NAME, lambda script: operator.sh(f"exec 2>&1; cd {SOURCE}\n{script}"))
