"""Carry out plans, in an order that the next run can finish from any point."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from datetime import datetime, timezone

from ..._base import files
from ..._base.errors import KeylessError
from . import planner
from .client import Client, StatusError
from .keys import Key
from .planner import Plan


def read_keys(client: Client) -> list[Key]:
    return [Key(row) for row in client.list_keys()]


def _delete(client: Client, keys: Sequence[Key]) -> None:
    hashes = [key.hash for key in keys]
    try:
        if hashes:
            client.post("/key/delete", {"keys": hashes})
    except StatusError:
        # An overlapping run may have been first.
        if any(key.hash in hashes for key in read_keys(client)):
            raise


def _create(client: Client, plan: Plan, inherit_spend: bool) -> None:
    now, alias = datetime.now(timezone.utc), plan.wanted.alias
    deleted = [Key(row) for row in client.last_deleted_keys(alias)] if inherit_spend else []
    spend = planner.spend_left_behind(alias, deleted, now)
    try:
        client.post("/key/generate", {**plan.creation(now), "key": plan.wanted.secret, "spend": spend})
    except StatusError:
        # An overlapping run may have been first, with the same secret.
        if not any((key.alias, key.hash) == (plan.wanted.alias, plan.wanted.hash) for key in read_keys(client)):
            raise


def _keep_key_file(plan: Plan) -> None:
    wanted = plan.wanted
    if wanted.key_file and wanted.secret_is_new:
        files.write(files.Entry(wanted.key_file, f"{wanted.secret}\n", 0o600, os.geteuid(), os.getegid()))
    elif wanted.key_file and plan.action == "deleted" and any(key.hash == wanted.hash for key in plan.found):
        # Left behind, it would bring the revoked secret back with the next key of this name.
        wanted.key_file.unlink()


def _hand_over(client: Client, plan: Plan) -> None:
    body = plan.handover(datetime.now(timezone.utc))
    if plan.kept:
        client.post("/key/update", {**body, "key": plan.kept.hash})
    else:
        client.post("/key/generate", {**body, "key": plan.wanted.secret})


def _replace(client: Client, plans: Sequence[Plan], spend_delay: float) -> None:
    """Leave one key under each alias, holding the spend of them all. LiteLLM's own rotation needs a licence."""
    wanted = [plan.wanted for plan in plans]
    for key in (key for plan in plans for key in plan.found if not key.row.get("blocked")):
        client.post("/key/block", {"key": key.hash})
    time.sleep(spend_delay)
    for plan in planner.plan(wanted, read_keys(client)):
        _hand_over(client, plan)
    # An answer of 200 does not show that a key was stored, and the old keys are the only other record of the spend.
    for plan in planner.plan(wanted, read_keys(client)):
        if plan.kept is None:
            raise KeylessError(f"The proxy did not store the new key {plan.wanted.alias!r}. The old one stays blocked.")
        _delete(client, plan.surplus)
        client.post("/key/update", {**plan.update(), "key": plan.kept.hash})


def apply(client: Client, plans: Sequence[Plan], spend_delay: float, inherit_spend: bool = False) -> None:
    for plan in plans:
        _keep_key_file(plan)
    _delete(client, [key for plan in plans if plan.action == "deleted" for key in plan.found])
    for plan in plans:
        if plan.action == "created":
            _create(client, plan, inherit_spend)
        elif plan.action == "updated" and plan.kept:
            client.post("/key/update", {**plan.update(), "key": plan.kept.hash})
    replacements = [plan for plan in plans if plan.action in ("rotated", "healed")]
    if replacements:
        _replace(client, replacements, spend_delay)


def confirm(plans: Sequence[Plan]) -> None:
    """Fail unless plans made after applying find nothing to do. LiteLLM drops some writes without a word."""
    undone = [
        f"{plan.wanted.alias!r} ({', '.join(plan.update()) or f'not {plan.action}'})"
        for plan in plans
        if plan.action != "unchanged"
    ]
    if undone:
        raise KeylessError(
            f"The proxy accepted the changes, yet these keys differ from the task: {'; '.join(undone)}. "
            "Check that nothing else changes them and that the proxy's key defaults agree, then run again."
        )
