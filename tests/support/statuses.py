"""Statuses as the daemon saves them: a quiet host, and one in the middle of an incident."""

import json

from botguard.model.text import HOUR, iso
from botguard.store.store import Store


def quiet(now, **changes):
    return {
        "time": iso(now),
        "name": "blog",
        "instance_type": None,
        "lines": 0,
        "unparsed": 0,
        "pressure": "calm",
        "cpu_percent": None,
        "cpu_seconds_per_page": 0.1,
        "page_cost_learned": False,
        "background_cpu_percent": None,
        "credits": None,
        "network": None,
        "sources": [],
        "processes": [],
        "rules": [],
        "incidents": [],
        "problems": [],
        "shedding": False,
        "unguarded": [],
        "sites": [],
        "silenced_until": None,
        "running": True,
        "mode": "observe",
        "seconds_behind": 0,
        "logs": [],
        "channels": [],
    } | changes


def source(name, kind="crawler", category="ai-training"):
    return {
        "kind": kind,
        "source": name,
        "category": category,
        "addresses": 312,
        "pages_per_hour": 2160.0,
        "refused_per_hour": 1800.0,
        "bytes_per_hour": 90e6,
        "cpu_share": 0.4,
        "bandwidth_share": 0.25,
        "egress_dollars_per_day": 0.19,
        "mostly": None,
    }


def rule(now, name, kind="crawler", **changes):
    return {
        "kind": kind,
        "source": name,
        "handle": "agent:1a2b3c4d" if kind == "agent" else name,
        "action": "throttle",
        "per_minute": 3,
        "shared": False,
        "live": True,
        "origin": "budget",
        "site": None,
        "path": None,
        "trait": None,
        "reason": "2,160 pages/h from 312 addresses, about 40% of CPU used",
        "created": iso(now - HOUR),
        "expires": iso(now + 5 * HOUR),
    } | changes


def channel(name, **changes):
    usual = {"healthy": True, "waiting": 0, "last_delivered": None, "error": None}
    return {"name": name} | usual | changes


def draining(now, **changes):
    bucket = {"mbps": 1.3, "baseline_mbps": 64, "percent_left": 98.0, "shaped": False}
    incident = {
        "instance_type": "t4g.micro",
        "mode": "enforce",
        "pressure": "draining",
        "lines": 1_234_567,
        "unparsed": 3,
        "cpu_percent": 15.0,
        "cpu_seconds_per_page": 0.2,
        "page_cost_learned": True,
        "credits": {
            "balance": 131.0,
            "max_balance": 288.0,
            "surplus": 0.0,
            "mode": "standard",
            "estimated": True,
            "assumed": False,
            "held": False,
            "measured_at": iso(now - 420),
            "change_per_hour": -6.0,
            "latest_change_per_hour": -6.0,
            "hours_to_empty": 21.8,
            "dollars_so_far": None,
            "dollars_per_day": None,
            "history": [(iso(now + n * HOUR / 2), min(260, 131 - 4 * n)) for n in range(-48, 1)],
            "forecast": [(iso(now + n * HOUR), max(0, 131 - 6 * n)) for n in range(25)],
        },
        "network": {"inbound": bucket | {"mbps": 0.2, "percent_left": 100.0}, "outbound": bucket},
        "sources": [source("ClaudeBot"), source("visitors", "visitors", None)],
        "processes": [{"name": "php-fpm8.2", "cores": 0.24}, {"name": "mysqld", "cores": 0.03}],
        "rules": [rule(now, "ClaudeBot")],
        "incidents": [
            {
                "title": "CPU credits run out in about 22 h",
                "severity": "warning",
                "opened": iso(now - 2 * HOUR),
                "resolved": None,
            }
        ],
        "logs": [{"path": "/var/log/nginx/access.log", "bytes_behind": 0}],
        "channels": [channel("slack", last_delivered=iso(now - 2 * HOUR)), channel("pushover")],
    }
    return quiet(now, **incident | changes)


def save(state_dir, status):
    state_dir.mkdir(exist_ok=True)
    store = Store(state_dir)
    store.update("notes", {"status": json.dumps(status)})
    store.commit()
    store.close()
