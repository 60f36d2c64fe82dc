"""What the page says about one host that has answered."""

from __future__ import annotations

from collections import Counter

from ...module_utils._base import display
from ...module_utils._sandbox.reporting.figures import Budget, Figures, Sandbox, Task, Use
from . import wording
from .markup import Markup, table, tag
from .plot import plot

_TONES = {
    **dict.fromkeys(("pass", "done", "answers"), "good"),
    **dict.fromkeys(("running", "queued"), "busy"),
    **dict.fromkeys(("partial", "open", "unknown", "never", "stopped", "timed out", "interrupted"), "warn"),
    **dict.fromkeys(("fail", "failed", "check failed", "out of budget", "down", "unreachable", "no figures"), "bad"),
}
_PROMPT_IN_A_LINE = 90


def badge(word: str, text: str = "", tone: str = "") -> Markup:
    return tag("span", text or word, class_=f"badge {tone or _TONES.get(word, 'plain')}")


def aside(*children: object) -> Markup:
    return tag("p", children, class_="aside")


def of_host(figures: Figures) -> list[object]:
    return [
        [tag("p", problem, class_="problem") for problem in figures.problems],
        [tag("h3", "Sandboxes"), _sandboxes(figures)],
        [tag("h3", "Spend against budget"), _budgets(figures)],
        [tag("h3", "Tasks"), _tasks(figures)],
        tag(
            "div",
            tag("div", tag("h3", "Most refused hosts, last 24 hours"), _refusals(figures)),
            tag("div", tag("h3", "Opened with keyless allow"), _openings(figures)),
            class_="pair",
        ),
    ]


def task_totals(figures: Figures) -> Counter[str]:
    return sum(map(Counter, figures.task_counts.values()), Counter())


def _when(moment: float, now: float) -> Markup:
    text = f"in {wording.length(moment - now)}" if moment > now else f"{wording.length(now - moment)} ago"
    return tag("span", text, title=wording.moment(moment), class_="when")


def _use(use: Use) -> list[object]:
    limit = None if use.limit is None else tag("span", f" of {display.size(use.limit)}", class_="dim")
    return ["unknown" if use.used is None else display.size(use.used), limit]


def _verified(sandbox: Sandbox) -> object:
    if sandbox.verified is None:
        return badge("never")
    short = ", ".join(f"{check} ({result})" for check, result in sandbox.verified.checks.items() if result != "pass")
    when = tag("span", wording.moment(sandbox.verified.time), class_="dim when")
    return [badge(sandbox.verified.result), " ", when, aside(short) if short else None]


def _sandboxes(figures: Figures) -> object:
    def name(sandbox: Sandbox) -> Markup:
        if sandbox.template == sandbox.name:
            return tag("b", sandbox.name)
        origin = tag("span", f"copy of {sandbox.template}", class_="dim")
        directory = aside(sandbox.directory) if sandbox.directory else None
        return tag("div", sandbox.name, " ", origin, directory, class_="copy")

    rows = [
        [
            name(each),
            [badge(each.state), aside(each.note) if each.note else None],
            *map(_use, (each.disk, each.memory)),
            f"{each.refusals:,}",
            _verified(each),
        ]
        for each in figures.sandboxes
    ]
    numbers = ("Disk", "Memory", "Refused, 24 h")
    headings = ["Sandbox", "State", *numbers, "Last verify"]
    return table(headings, rows, "sandboxes", numbers) if rows else aside("No sandbox is set up on this host.")


def _allowance(budget: Budget) -> str:
    if budget.limit is None:
        return "no limit"
    return f"{wording.dollars(budget.limit)} {f'per {budget.per}' if budget.per else 'in all'}"


def _budgets(figures: Figures) -> object:
    def is_drawn(budget: Budget) -> bool:
        return any(point.spent for period in budget.periods for point in period.points)

    def spent(budget: Budget) -> list[object]:
        amount = badge("unknown") if budget.spent is None else wording.dollars(budget.spent)
        return [amount, aside(budget.note) if budget.note else None]

    cards = [_card(each, figures) for each in figures.budgets if is_drawn(each)]
    rows = [[tag("b", each.sandbox), _allowance(each), spent(each)] for each in figures.budgets if not is_drawn(each)]
    legend = aside("Shading marks every other period of a budget. Spend starts from nothing in each. The dot is now.")
    return [
        [tag("div", cards, class_="cards"), legend] if cards else None,
        table(["Sandbox", "Budget", "Spent"], rows, "budgets") if rows else None,
        None if figures.budgets else aside("No sandbox here has a model."),
    ]


def _card(budget: Budget, figures: Figures) -> Markup:
    spent = budget.spent or 0
    copies = sum(each.template == budget.sandbox != each.name for each in figures.sandboxes)
    sharing = tag("span", f" with {wording.count(copies, 'copy', 'copies')}", class_="dim") if copies else None
    is_used_up = budget.limit is not None and spent >= budget.limit
    caption = tag(
        "figcaption",
        tag("div", tag("b", budget.sandbox), sharing, [" ", badge("out of budget")] if is_used_up else None),
        tag("span", wording.dollars(spent), class_="amount"),
        f", with {_allowance(budget)}" if budget.limit is None else f" of {_allowance(budget)}",
        aside("Resets ", _when(budget.resets, figures.time)) if budget.resets else aside("Never resets"),
    )
    return tag("figure", caption, plot(budget), aside(budget.note) if budget.note else None)


def _prompt(text: str) -> Markup:
    line = " ".join(text.split())
    if len(line) <= _PROMPT_IN_A_LINE and "\n" not in text.strip():
        return tag("div", text.strip(), class_="prompt")
    summary = line if len(line) <= _PROMPT_IN_A_LINE else line[:_PROMPT_IN_A_LINE] + "…"
    return tag("details", tag("summary", summary), tag("pre", text), class_="prompt")


def _task(task: Task, now: float) -> list[object]:
    lines = tag("span", f" +{task.insertions:,} \N{MINUS SIGN}{task.deletions:,}", class_="dim")
    has_no_cost_yet = task.state in ("queued", "running") or task.seconds is None
    return [
        [tag("b", task.name), aside(task.agent)],
        badge(task.state),
        [_prompt(task.prompt), aside(task.detail) if task.detail else None],
        _when(task.queued, now),
        None if task.seconds is None else wording.length(task.seconds),
        wording.dollars(task.cost) if task.cost is not None else None if has_no_cost_yet else "unknown",
        None if task.files is None else [wording.count(task.files, "file"), lines if task.files else None],
    ]


def _tasks(figures: Figures) -> object:
    if not figures.tasks:
        return aside("Unknown." if figures.tasks is None else "No task is recorded.")
    totals, numbers = task_totals(figures), ("Ran for", "Cost", "Changes")
    rows = [_task(each, figures.time) for each in figures.tasks]
    total = sum(totals.values())
    return [
        tag("p", [[badge(state, f"{count:,} {state}"), " "] for state, count in totals.most_common()]),
        table(["Task", "State", "Prompt", "Handed over", *numbers], rows, "tasks", numbers),
        aside(f"These are the latest {len(rows)} of {total:,}.") if total > len(rows) else None,
    ]


def _refusals(figures: Figures) -> object:
    def askers(names: tuple[str, ...]) -> list[object]:
        return [[", " if place else None, tag("span", name, class_="whole")] for place, name in enumerate(names)]

    refusals = figures.refusals
    if refusals is None or not refusals.total:
        return aside("Unknown." if refusals is None else "No host was refused.")
    rows: list[list[object]] = [
        [tag("code", each.destination.replace("\n", r"\x0a")), f"{each.requests:,}", askers(each.sandboxes)]
        for each in refusals.most
    ]
    rest = refusals.total - sum(each.requests for each in refusals.most)
    return [
        table(["Host", "Requests", "From"], rows, "refusals", ("Requests",)),
        aside(f"And {wording.count(rest, 'request')} for other hosts.") if rest else None,
    ]


def _openings(figures: Figures) -> object:
    if not figures.openings:
        return aside("Nothing is open beyond the inventory.")
    rows: list[list[object]] = [
        [
            tag("code", each.destination),
            each.sandbox,
            [_when(each.until, figures.time), aside(wording.moment(each.until))],
        ]
        for each in figures.openings
    ]
    return table(["Host", "For", "Closes"], rows, "openings")
