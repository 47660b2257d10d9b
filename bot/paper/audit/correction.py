"""Bringing an account's books into line with corrected bars."""

from bot.paper.audit.rebuild import Rebuild, Settled, correcting_entries
from bot.paper.store.accounts import AccountLog
from bot.paper.store.bars import Archive
from bot.paper.store.journal import Journal
from bot.paper.store.rows import Checkpoint, Correction

SNAPSHOT_BARS = 10  # between the checkpoints that are kept, so that a correction need not start from the opening


def correct_books(journal: Journal, log: AccountLog, archive: Archive, saved: Checkpoint, at: str) -> Checkpoint:
    """Make the same decisions on the newest edition of the bars, and book the difference."""
    assert archive.bars
    since, _ = log.changes(saved.edition, archive.edition)
    start = log.snapshot_before(since)
    edition = archive.edition
    rebuild = Rebuild(log, archive.bars, edition, start)
    closes, entries, snapshots = [], [], []
    for step in rebuild.run(saved.time, edition):
        if isinstance(step, Settled):
            closes.append(step.close)
            entries += step.settlement.entries
            if step.row % SNAPSHOT_BARS == 0:
                snapshots.append(rebuild.checkpoint())
    rebuild.use_settings(saved.settings.id)
    right = rebuild.checkpoint()
    times = start.time if start else None, saved.time, right.time
    with journal.writing():
        log.add_correction(Correction(edition, *times, saved.equity_cents, right.equity_cents, at), closes, entries)
        log.add_entries(correcting_entries(right.time, saved.state.book["cash"], saved.holdings, right), edition)
        for snapshot in snapshots:
            log.add_snapshot(snapshot)
        log.save_checkpoint(right)
    return right
