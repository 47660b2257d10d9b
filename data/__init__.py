"""Market data: bars, where they come from, and what their prices mean."""

from typing import TYPE_CHECKING

from sinn.lazy import lazy_names

if TYPE_CHECKING:
    from data.bars import Bars as Bars
    from data.calendar import Calendar as Calendar
    from data.errors import InputError as InputError
    from data.history import Finding as Finding
    from data.history import History as History
    from data.overlap import Joined as Joined
    from data.overlap import Revision as Revision
    from data.overlap import join as join
    from data.sources import Loaded as Loaded
    from data.sources import load as load
    from data.sources import load_histories as load_histories
    from data.suspects import examine as examine
    from data.suspects import suspect as suspect
    from data.together import check_together as check_together
    from data.yahoo.store import stored as stored
else:
    __all__, __getattr__ = lazy_names(
        __name__,
        {
            "errors": "InputError",
            "bars": "Bars",
            "calendar": "Calendar",
            "history": "Finding History",
            "overlap": "Joined Revision join",
            "sources": "Loaded load load_histories",
            "suspects": "examine suspect",
            "together": "check_together",
            "yahoo.store": "stored",
        },
    )
