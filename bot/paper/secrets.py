"""Secrets come from the environment, and are blanked out of any text that is stored or shown."""

import os

ALERT_URLS = "SINNBOT_ALERTS"
HEARTBEAT_URL = "SINNBOT_HEARTBEAT"
ALPACA_KEY = "APCA_API_KEY_ID"
ALPACA_SECRET = "APCA_API_SECRET_KEY"


def secret(name: str) -> str:
    return os.environ.get(name, "").strip()


def redact(text: str) -> str:
    for word in " ".join(map(secret, (ALERT_URLS, HEARTBEAT_URL, ALPACA_SECRET, ALPACA_KEY))).split():
        text = text.replace(word, "***")
    return text
