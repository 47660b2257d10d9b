"""The second format: orders have a type, levels and an expiry, and a target says why it led to no order."""

from alembic import op

revision = "0002"
down_revision = "0001"

NEW_COLUMNS = {
    "orders": [
        "type TEXT NOT NULL DEFAULT 'market'",
        "limit_price REAL",
        "stop_price REAL",
        "good_for INTEGER NOT NULL DEFAULT 1",
    ],
    "decisions": ["rebalance INTEGER NOT NULL DEFAULT 0"],
    "targets": ["no_order TEXT"],
}
VIEWS = {
    "holdings": """
        SELECT account, symbol, round(sum(shares), 6) AS shares
        FROM ledger WHERE kind IN ('fill', 'split', 'correction')
        GROUP BY account, symbol HAVING round(sum(shares), 6) != 0""",
    "order_status": """
        SELECT o.id, o.decision_id, d.account, d.time, d.due, o.symbol, o.shares, o.price, o.reason,
               coalesce(e.status, 'recorded') AS status, coalesce(e.sent, 0.0) AS sent,
               coalesce(e.filled, 0.0) AS filled, coalesce(e.fill_price, 0.0) AS fill_price,
               coalesce(e.detail, '') AS detail, o.type, o.limit_price, o.stop_price, o.good_for
        FROM orders o JOIN decisions d ON d.id = o.decision_id
        LEFT JOIN order_events e ON e.id = (SELECT max(id) FROM order_events WHERE order_id = o.id)""",
}


def upgrade() -> None:
    for table, columns in NEW_COLUMNS.items():
        for column in columns:
            op.execute(f"ALTER TABLE {table} ADD COLUMN {column}")
    for name, query in VIEWS.items():
        op.execute(f"DROP VIEW IF EXISTS {name}")
        op.execute(f"CREATE VIEW {name} AS {query}")
