"""The first format. docs/trade-log.md says what each column means."""

from alembic import op

revision = "0001"
down_revision = None

APPEND_ONLY = {
    "meta": "key TEXT PRIMARY KEY, value TEXT NOT NULL",
    "symbols": "id INTEGER PRIMARY KEY, symbol TEXT NOT NULL UNIQUE, history BLOB NOT NULL",
    "bars": """
        time TEXT NOT NULL, symbol TEXT NOT NULL REFERENCES symbols (symbol),
        open REAL NOT NULL, high REAL NOT NULL, low REAL NOT NULL, close REAL NOT NULL, volume REAL,
        dividend REAL NOT NULL, split REAL NOT NULL, at TEXT NOT NULL,
        PRIMARY KEY (time, symbol)""",
    "revisions": """
        id INTEGER PRIMARY KEY, symbol TEXT NOT NULL REFERENCES symbols (symbol), time TEXT NOT NULL,
        field TEXT NOT NULL, was REAL, now REAL, detail TEXT NOT NULL, at TEXT NOT NULL,
        CONSTRAINT each_revision_once UNIQUE (symbol, detail)""",
    "settings": "id INTEGER PRIMARY KEY, account TEXT NOT NULL, settings TEXT NOT NULL, at TEXT NOT NULL",
    "commands": "id INTEGER PRIMARY KEY, account TEXT NOT NULL, command TEXT NOT NULL, at TEXT NOT NULL",
    "decisions": """
        id INTEGER PRIMARY KEY, account TEXT NOT NULL, time TEXT NOT NULL, due TEXT,
        settings_id INTEGER NOT NULL REFERENCES settings (id), command_id INTEGER REFERENCES commands (id),
        at TEXT NOT NULL""",
    "targets": """
        decision_id INTEGER NOT NULL REFERENCES decisions (id), symbol TEXT NOT NULL,
        price REAL NOT NULL, held REAL NOT NULL, target REAL NOT NULL, wanted REAL NOT NULL,
        frozen TEXT, rule TEXT, figures TEXT,
        PRIMARY KEY (decision_id, symbol)""",
    "orders": """
        id TEXT PRIMARY KEY, decision_id INTEGER NOT NULL REFERENCES decisions (id), symbol TEXT NOT NULL,
        shares REAL NOT NULL, price REAL NOT NULL, reason TEXT NOT NULL""",
    "order_events": """
        id INTEGER PRIMARY KEY, order_id TEXT NOT NULL REFERENCES orders (id), status TEXT NOT NULL,
        sent REAL NOT NULL, filled REAL NOT NULL, fill_price REAL NOT NULL, detail TEXT NOT NULL, at TEXT NOT NULL""",
    "ledger": """
        id INTEGER PRIMARY KEY, account TEXT NOT NULL, time TEXT NOT NULL, symbol TEXT, kind TEXT NOT NULL,
        shares REAL NOT NULL, price REAL NOT NULL, fee_cents INTEGER NOT NULL, cash_cents INTEGER NOT NULL,
        reason TEXT NOT NULL, order_id TEXT REFERENCES orders (id)""",
    "equity": """
        account TEXT NOT NULL, time TEXT NOT NULL, cash_cents INTEGER NOT NULL, equity_cents INTEGER NOT NULL,
        settings_id INTEGER NOT NULL REFERENCES settings (id),
        PRIMARY KEY (account, time)""",
}

REWRITTEN = {
    "states": """
        account TEXT PRIMARY KEY, time TEXT NOT NULL, settings_id INTEGER NOT NULL REFERENCES settings (id),
        decision_id INTEGER REFERENCES decisions (id), pending INTEGER NOT NULL, books TEXT NOT NULL""",
    "alerts": "id INTEGER PRIMARY KEY, title TEXT NOT NULL, body TEXT NOT NULL, at TEXT NOT NULL, sent_at TEXT",
    "health": """
        id INTEGER PRIMARY KEY, last_run TEXT NOT NULL, next_run TEXT, overdue_at TEXT, running INTEGER NOT NULL,
        problems TEXT NOT NULL, announced TEXT NOT NULL""",
}

INDEXES = {
    "decisions_by_time": "decisions (account, time)",
    "ledger_by_time": "ledger (account, time)",
    "orders_by_decision": "orders (decision_id)",
    "events_by_order": "order_events (order_id)",
    "unsent_alerts": "alerts (id) WHERE sent_at IS NULL",
}

VIEWS = {
    "fills": """
        SELECT id, account, time, symbol, shares, price, fee_cents / 100.0 AS fee, reason, order_id
        FROM ledger WHERE kind = 'fill'""",
    "holdings": """
        SELECT account, symbol, round(sum(shares), 6) AS shares
        FROM ledger WHERE kind IN ('fill', 'split') GROUP BY account, symbol HAVING round(sum(shares), 6) != 0""",
    "order_status": """
        SELECT o.id, o.decision_id, d.account, d.time, d.due, o.symbol, o.shares, o.price, o.reason,
               coalesce(e.status, 'recorded') AS status, coalesce(e.sent, 0.0) AS sent,
               coalesce(e.filled, 0.0) AS filled, coalesce(e.fill_price, 0.0) AS fill_price,
               coalesce(e.detail, '') AS detail
        FROM orders o JOIN decisions d ON d.id = o.decision_id
        LEFT JOIN order_events e ON e.id = (SELECT max(id) FROM order_events WHERE order_id = o.id)""",
}


def upgrade() -> None:
    for name, columns in (APPEND_ONLY | REWRITTEN).items():
        clustered = ", WITHOUT ROWID" if "PRIMARY KEY (" in columns else ""
        op.execute(f"CREATE TABLE {name} ({columns}) STRICT{clustered}")
    for name in APPEND_ONLY:
        for change in "update", "delete":
            op.execute(
                f"CREATE TRIGGER {name}_no_{change} BEFORE {change} ON {name} "
                f"BEGIN SELECT raise(ABORT, '{name} is append-only'); END"
            )
    for name, columns in INDEXES.items():
        op.execute(f"CREATE INDEX {name} ON {columns}")
    for name, query in VIEWS.items():
        op.execute(f"CREATE VIEW {name} AS {query}")
