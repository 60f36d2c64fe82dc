"""Figures of a busy host, with hostile text wherever an agent or a user can put some."""

import calendar
import json

from ansible_collections.keyless.sandbox.plugins.module_utils._base import records
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.last_verify import Verified
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.reporting import figures, periods

HOUR, DAY = 3600, 86400
MIDNIGHT = calendar.timegm((2030, 3, 14, 0, 0, 0))
NOW = MIDNIGHT + 15 * HOUR
SCRIPT = "</td></pre></style><script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\">"
TEMPLATE = "{{ 6 * 7070 }} {% raw %} {# x"
HOSTILE = [SCRIPT, TEMPLATE, 'a"b\\c\nd\x1b[2J\x00\udcff', "evil\u202emoc.knab", "w" * 100, "z" + "\u0301" * 90]


def budget(name, limit, per, resets, calls):
    spans = periods.spans(per, resets, 0, NOW)
    spent = sum(call.cost for call in calls if call.time >= spans[-1][0])
    return figures.Budget(name, limit, per, spent, resets, tuple(periods.courses(spans, calls, 0, spent, NOW)))


def busy_host():
    days = zip(range(-6, 1), (20, 55, 0, 100, 38, 9, 64))
    calls = [periods.Call(MIDNIGHT + day * DAY + 8 * HOUR + 300 * n, 0.05) for day, many in days for n in range(many)]
    states = ("running", "done", "check failed", "out of budget", "timed out", "cancelled")
    prompts = [*HOSTILE[:4], "Fix the failing test.\n\n" + "Then explain why it failed. " * 30, HOSTILE[5] + "w" * 300]
    return figures.Figures(
        NOW,
        sandboxes=(
            figures.Sandbox(
                *("alpha", "alpha", "idle", "", figures.Use(3 << 30, 10 << 30), figures.Use(0, 4 << 30), 12),
                Verified(NOW - 3 * HOUR, {"unlisted hosts": "pass"}),
            ),
            figures.Sandbox("alpha-1", "alpha", "running", "", figures.Use(1 << 30), figures.Use(600 << 20), 4100),
            figures.Sandbox(
                *("beta", "beta", "down", SCRIPT),
                verified=Verified(NOW - 9 * DAY, {"IPv6": "partial", "keys in files": "fail", "limits": "pass"}),
            ),
        ),
        budgets=(
            budget("alpha", 5, "1d", MIDNIGHT + DAY, calls),
            budget("beta", 12, "1mo", calendar.timegm((2030, 4, 1, 0, 0, 0)), calls),
            budget("gamma", None, None, None, calls),
            figures.Budget("delta", 5, "1d", 0, MIDNIGHT + DAY),
            figures.Budget("parked", 5, None, note="The proxy does not answer the key of a stopped sandbox."),
        ),
        proxy_answers=True,
        openings=(figures.Opening("alpha-1", "pypi.org:443", NOW + 1500),),
        tasks=tuple(
            figures.Task(f"alpha-{n}", state, "claude-code", prompt, NOW - n * HOUR, "", 200 * n, 0.31 * n, n, 40, 7)
            for n, (state, prompt) in enumerate(zip(states, prompts), 1)
        ),
        task_counts={"alpha": dict.fromkeys(states, 1)},
        refusals=figures.Refusals(
            4112,
            tuple(figures.Refused(host, 600 // n, ("alpha", "alpha-1")) for n, host in enumerate(HOSTILE, 1)),
            {host: 600 // n for n, host in enumerate(HOSTILE, 1)},
        ),
    )


def as_result(host_figures):
    """As the module `_figures` gives it."""
    return {"figures": json.dumps(records.to_json(host_figures))}
