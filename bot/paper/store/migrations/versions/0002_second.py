"""The second format: corrections, members, series, upgrades, and orders with a type. See docs/trade-log.md."""

from alembic import op

revision = "0002"
down_revision = "0001"

EDITION = "edition INTEGER NOT NULL DEFAULT 0"
CHECKPOINT = """
    account TEXT NOT NULL, time TEXT NOT NULL, settings_id INTEGER NOT NULL REFERENCES settings (id),
    decision_id INTEGER REFERENCES decisions (id), pending INTEGER NOT NULL, books TEXT NOT NULL,
    edition INTEGER NOT NULL"""

NEW_COLUMNS = {
    "orders": [
        "type TEXT NOT NULL DEFAULT 'market'",
        "limit_price REAL",
        "stop_price REAL",
        "good_for INTEGER NOT NULL DEFAULT 1",
        "stop_loss_price REAL",
        "take_profit_price REAL",
        "priority REAL NOT NULL DEFAULT 0",
        "intent TEXT",
        "session TEXT",
    ],
    "order_events": ["price_cap REAL"],
    "decisions": ["rebalance INTEGER NOT NULL DEFAULT 0", "actions TEXT", EDITION],
    "targets": ["no_order TEXT", "request TEXT"],
    "commands": ["symbol TEXT", "price REAL", "new_symbol TEXT", "amount REAL"],
    "ledger": [EDITION, "decided TEXT"],
    **{table: [EDITION] for table in ("bars", "equity", "states")},
}
APPEND_ONLY = {
    "editions": "id INTEGER PRIMARY KEY, since TEXT NOT NULL, detail TEXT NOT NULL, at TEXT NOT NULL",
    "corrected_bars": """
        id INTEGER PRIMARY KEY, edition INTEGER NOT NULL, time TEXT NOT NULL,
        symbol TEXT NOT NULL REFERENCES symbols (symbol),
        open REAL, high REAL, low REAL, close REAL, volume REAL, dividend REAL, split REAL""",
    "corrections": """
        id INTEGER PRIMARY KEY, account TEXT NOT NULL, edition INTEGER NOT NULL, start TEXT, reached TEXT NOT NULL,
        time TEXT NOT NULL, was_cents INTEGER NOT NULL, now_cents INTEGER NOT NULL, at TEXT NOT NULL""",
    "membership": """
        id INTEGER PRIMARY KEY, edition INTEGER NOT NULL, time TEXT NOT NULL,
        symbol TEXT NOT NULL REFERENCES symbols (symbol), member INTEGER NOT NULL""",
    "origins": """
        id INTEGER PRIMARY KEY, symbol TEXT NOT NULL REFERENCES symbols (symbol), source TEXT,
        dropped INTEGER NOT NULL, at TEXT NOT NULL""",
    "statements": """
        id INTEGER PRIMARY KEY, kind TEXT NOT NULL, symbol TEXT, value REAL, date TEXT, new_symbol TEXT,
        at TEXT NOT NULL""",
    "inputs": """
        id INTEGER PRIMARY KEY, kind TEXT NOT NULL, name TEXT NOT NULL, settings TEXT, dropped INTEGER NOT NULL,
        at TEXT NOT NULL""",
    "observations": """
        id INTEGER PRIMARY KEY, name TEXT NOT NULL, symbol TEXT NOT NULL, seen TEXT, added BLOB NOT NULL,
        withdrawn BLOB NOT NULL, at TEXT NOT NULL""",
    "watched": "id INTEGER PRIMARY KEY, symbol TEXT NOT NULL, seen TEXT, bars BLOB NOT NULL, at TEXT NOT NULL",
    "upgrades": f"id INTEGER PRIMARY KEY, {CHECKPOINT}",
}
REWRITTEN = {
    "corrected_equity": """
        account TEXT NOT NULL, time TEXT NOT NULL, cash_cents INTEGER NOT NULL, equity_cents INTEGER NOT NULL,
        settings_id INTEGER NOT NULL REFERENCES settings (id),
        PRIMARY KEY (account, time)""",
    "corrected_fills": """
        id INTEGER PRIMARY KEY, account TEXT NOT NULL, time TEXT NOT NULL, symbol TEXT NOT NULL, shares REAL NOT NULL,
        price REAL NOT NULL, fee REAL NOT NULL, reason TEXT NOT NULL, order_id TEXT, decided TEXT""",
    "snapshots": f"{CHECKPOINT}, PRIMARY KEY (account, time)",
    "lull": """
        id INTEGER PRIMARY KEY, inputs TEXT NOT NULL, since TEXT NOT NULL, until TEXT NOT NULL, next_run TEXT,
        problems TEXT NOT NULL""",
}
INDEXES = {
    "corrected_bars_by_time": "corrected_bars (time)",
    "corrected_fills_by_time": "corrected_fills (account, time)",
    "corrected_fills_by_symbol": "corrected_fills (account, symbol, time)",
    "corrections_by_edition": "corrections (account, edition)",
    "deposits_by_time": "ledger (account, time) WHERE kind = 'deposit'",
    "orders_by_session": "orders (session) WHERE session NOT NULL",
    "decisions_by_account": "decisions (account, id)",
}
VIEWS = {
    "fills": """
        SELECT id, account, time, symbol, shares, price, fee_cents / 100.0 AS fee, reason, order_id, decided
        FROM ledger WHERE kind = 'fill'""",
    "holdings": """
        SELECT account, symbol, round(sum(shares), 6) AS shares
        FROM ledger WHERE kind IN ('fill', 'split', 'correction')
        GROUP BY account, symbol HAVING round(sum(shares), 6) != 0""",
    "order_status": """
        SELECT o.id, o.decision_id, d.account, d.time, coalesce(o.session, d.due) AS due,
               o.symbol, o.shares, o.price, o.reason,
               coalesce(e.status, 'recorded') AS status, coalesce(e.sent, 0.0) AS sent,
               coalesce(e.filled, 0.0) AS filled, coalesce(e.fill_price, 0.0) AS fill_price,
               coalesce(e.detail, '') AS detail, o.type, o.limit_price, o.stop_price, o.good_for, e.price_cap,
               o.stop_loss_price, o.take_profit_price, o.priority,
               coalesce(o.intent, iif(o.shares > 0, 'open', 'close')) AS intent, o.session
        FROM orders o JOIN decisions d ON d.id = o.decision_id
        LEFT JOIN order_events e ON e.id = (SELECT max(id) FROM order_events WHERE order_id = o.id)""",
}


def upgrade() -> None:
    for table, added in NEW_COLUMNS.items():
        for column in added:
            op.execute(f"ALTER TABLE {table} ADD COLUMN {column}")
    for name, columns in (APPEND_ONLY | REWRITTEN).items():
        clustered = ", WITHOUT ROWID" if name == "corrected_equity" else ""
        op.execute(f"CREATE TABLE {name} ({columns}) STRICT{clustered}")
    for name in APPEND_ONLY:
        refusal = f"BEGIN SELECT raise(ABORT, '{name} is append-only'); END"
        op.execute(f"CREATE TRIGGER {name}_no_update BEFORE update ON {name} {refusal}")
        op.execute(f"CREATE TRIGGER {name}_no_delete BEFORE delete ON {name} {refusal}")
    for name, columns in INDEXES.items():
        op.execute(f"CREATE INDEX {name} ON {columns}")
    op.execute("INSERT INTO corrected_equity SELECT account, time, cash_cents, equity_cents, settings_id FROM equity")
    for name, query in VIEWS.items():
        op.execute(f"DROP VIEW IF EXISTS {name}")
        op.execute(f"CREATE VIEW {name} AS {query}")
    op.execute("INSERT INTO corrected_fills SELECT * FROM fills")
    op.execute("INSERT INTO meta (key, value) SELECT 'inherited ' || symbol, '' FROM symbols")
    # Alerts now tell of commands, and the old ones are no news.
    last_command = "(SELECT coalesce(max(id), 0) FROM commands)"
    op.execute(f"UPDATE health SET announced = json_set(announced, '$.commands', {last_command})")
