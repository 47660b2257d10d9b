"""Secrets come from the environment, and are blanked out of any text that is stored or shown."""

import os

from data.readers.alpaca import client as alpaca

ALERT_URLS = "SINNBOT_ALERTS"
HEARTBEAT_URL = "SINNBOT_HEARTBEAT"
DASHBOARD_SECRET = "SINNBOT_DASHBOARD_SECRET"


def secret(name: str) -> str:
    """Return the secret in the environment variable `name`, or "" if that is not set."""
    return os.environ.get(name, "").strip()


def redact(text: str) -> str:
    """Return `text` with "***" in place of each secret from the environment, so that it can be stored or shown."""
    for word in " ".join(map(secret, (ALERT_URLS, HEARTBEAT_URL, DASHBOARD_SECRET, alpaca.SECRET, alpaca.KEY))).split():
        text = text.replace(word, "***")
    return text
