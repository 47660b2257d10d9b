"""Secrets come from the environment, and are blanked out of any text that is stored or shown."""

import os

from data.readers.alpaca import client as alpaca

ALERT_URLS = "SINNBOT_ALERTS"
HEARTBEAT_URL = "SINNBOT_HEARTBEAT"
DASHBOARD_SECRET = "SINNBOT_DASHBOARD_SECRET"


def secret(name: str) -> str:
    return os.environ.get(name, "").strip()


def redact(text: str) -> str:
    for word in " ".join(map(secret, (ALERT_URLS, HEARTBEAT_URL, DASHBOARD_SECRET, alpaca.SECRET, alpaca.KEY))).split():
        text = text.replace(word, "***")
    return text
