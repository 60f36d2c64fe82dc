"""The page, as a parser reads it."""

import base64
import hashlib
import json
import re
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.reporting import figures, periods
from ansible_collections.keyless.sandbox.plugins.plugin_utils._report import page, plot
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.fleet_figures import DAY, HOSTILE, MIDNIGHT, NOW, SCRIPT, TEMPLATE, as_result, budget, busy_host


class Parsed(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)

    def find(self, tag, kind):
        return [attributes for name, attributes in self.elements if (name, attributes.get("class")) == (tag, kind)]


def rendered(**results):
    return page.render([page.read_host(name, result) for name, result in results.items()], NOW)


def with_text(text):
    task = figures.Task(text, text, text, f"{text}\n.\n.", NOW, text)
    host = figures.Figures(
        NOW,
        sandboxes=(figures.Sandbox(text, f"{text}.", text, text),),
        budgets=(replace(budget(text, 5, None, None, [periods.Call(NOW, 1)]), note=text),),
        openings=(figures.Opening(text, text, NOW + 60),),
        tasks=(task,),
        refusals=figures.Refusals(1, (figures.Refused(text, 1, (text,)),)),
        problems=(text,),
    )
    return page.render([page.read_host(text, as_result(host)), page.read_host(text, {"msg": text})], NOW)


@settings(max_examples=30, deadline=None)
@given(st.one_of(st.sampled_from([*HOSTILE, "\ud800", "<!--", "' x='"]), st.text(min_size=1)))
def test_no_text_changes_the_pages_structure(text):
    def structure(source):
        return [(tag, sorted(attributes)) for tag, attributes in Parsed(source).elements]

    source = with_text(text)
    assert structure(source) == structure(with_text("plain"))
    assert source.replace("\n", "").replace("\t", "").isprintable()


def test_hostile_text_can_be_read_as_it_is():
    texts = Parsed(rendered(hydra=as_result(busy_host()))).texts
    assert {SCRIPT, TEMPLATE, r"evil\xe2\x80\xaemoc.knab", "never"} <= set(texts)
    # In a host's name, a browser would show a newline as a space.
    assert r'a"b\c\x0ad\x1b[2J\x00\udcff' in texts


def test_the_policy_admits_only_the_pages_own_style():
    source = rendered(hydra=as_result(busy_host()))
    elements = Parsed(source).elements
    (policy,) = (each["content"] for _tag, each in elements if each.get("http-equiv") == "Content-Security-Policy")
    digest = hashlib.sha256(re.search("<style>(.*?)</style>", source, re.DOTALL)[1].encode()).digest()
    assert policy.startswith(f"default-src 'none'; style-src 'sha256-{base64.b64encode(digest).decode()}';")
    assert [each for _tag, each in elements if {"style", "src"} & set(each) or each.get("href", "#")[0] != "#"] == []


@pytest.mark.parametrize(
    ("result", "words"),
    [
        ({"unreachable": True, "msg": "No route to host"}, ["unreachable", "No route to host"]),
        ({"failed": True, "msg": "The gate is not set up."}, ["no figures", "The gate is not set up."]),
        ({}, ["no figures"]),
        ({"figures": '{"time": 1, "sandboxes": [{'}, ["no figures"]),
        (
            {"figures": json.dumps({"time": 1, "budgets": [{"sandbox": "a", "limit": "x", "per": None}]})},
            ["no figures"],
        ),
        (as_result(figures.Figures(NOW, proxy_answers=False)), ["proxy unreachable"]),
        (as_result(figures.Figures(NOW, tasks=None, refusals=None)), ["Unknown."]),
    ],
)
def test_a_host_in_trouble_says_so_and_spoils_no_other(result, words):
    assert set(words) <= set(Parsed(rendered(mini=result, hydra=as_result(busy_host()))).texts)
    assert not set(words) & set(Parsed(rendered(hydra=as_result(busy_host()))).texts)
    assert "$3.20" in rendered(mini=result, hydra=as_result(busy_host()))


def test_the_plot_is_to_scale_and_labelled():
    calls = [periods.Call(MIDNIGHT, 2)]
    drawn = Parsed(plot.plot(budget("alpha", 4, "1d", MIDNIGHT + DAY, calls)).source)
    zero, limit = float(drawn.find("line", "axis")[0]["y1"]), float(drawn.find("line", "limit")[0]["y1"])
    assert float(drawn.find("circle", "now")[0]["cy"]) == pytest.approx((zero + limit) / 2, abs=0.1)
    assert (len(drawn.find("path", "spend")), len(drawn.find("rect", "period"))) == (7, 4)
    assert {"Spent (US$)", "Time (UTC)", "budget $4.00", "4", "13 Mar"} <= set(drawn.texts)


@pytest.mark.parametrize("limit", [None, 0, 0.001, 5, 10**6])
@pytest.mark.parametrize("per", [None, "1s", "1h", "1d", "1mo", "520w"])
def test_any_budget_fits_its_plot(limit, per):
    resets = per and (periods.shifted(MIDNIGHT - 13 * DAY, per, 1) if per == "1mo" else NOW + 1)
    drawn = Parsed(plot.plot(budget("alpha", limit, per, resets, [periods.Call(NOW, 0.02)])).source)
    places = [float(each[name]) for _tag, each in drawn.elements for name in ("x", "y", "cx", "cy") if name in each]
    assert 0 <= min(places) <= max(places) <= 380
    assert len(drawn.texts) < 30
