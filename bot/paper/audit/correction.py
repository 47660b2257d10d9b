"""This module brings an account's books into line with corrected bars."""

from bot.paper.audit.rebuild import Rebuild, Settled, correcting_entries
from bot.paper.store.accounts import AccountLog
from bot.paper.store.bars import Archive
from bot.paper.store.journal import Journal
from bot.paper.store.rows import Checkpoint, Correction

SNAPSHOT_BARS = 10  # A snapshot is kept every so many bars, so that a correction need not start from the opening.


def correct_books(journal: Journal, log: AccountLog, archive: Archive, at: str) -> Checkpoint | None:
    """Return an account's checkpoint, after rebuilding the account if past bars have been corrected since.

    The recorded decisions are made again from the last snapshot before the first changed bar. The difference in cash
    and shares is booked as correction entries, so that the ledger is only ever added to.
    """
    saved = log.checkpoint()
    edition = archive.edition
    if saved is None or saved.edition == edition:
        return saved
    assert archive.bars
    since, _ = log.changes(saved.edition, edition)
    start = log.snapshot_before(since)
    rebuild = Rebuild(log, archive.bars, edition, start)
    closes = []
    entries = []
    snapshots = []
    for step in rebuild.run(saved.time, edition):
        if isinstance(step, Settled):
            closes.append(step.settlement.close)
            entries += step.settlement.entries
            if rebuild.row % SNAPSHOT_BARS == 0:
                snapshots.append(rebuild.checkpoint())
    rebuild.use_settings(saved.settings.id)
    corrected = rebuild.checkpoint()
    times = start.time if start else None, saved.time, corrected.time
    with journal.writing():
        log.add_correction(Correction(edition, *times, saved.equity_cents, corrected.equity_cents, at), closes, entries)
        log.add_entries(
            correcting_entries(corrected.time, saved.state.book["cash"], saved.holdings, corrected), edition
        )
        for snapshot in snapshots:
            log.add_snapshot(snapshot)
        log.save_checkpoint(corrected)
    return corrected
