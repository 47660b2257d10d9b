"""This package loads market data, checks it, and holds it as `Bars`.

It has three floors. The modules directly in it and in `series` are values that read nothing. `readers` and `quality`
stand on them, and `loading` stands on top.
"""

from typing import TYPE_CHECKING

from sinnbot_runtime.errors import InputError as InputError
from sinnbot_runtime.lazy import lazy_names

if TYPE_CHECKING:
    from data.bars import Bars as Bars
    from data.calendar import Calendar as Calendar
    from data.history import Finding as Finding
    from data.history import History as History
    from data.loading.bars import load as load
    from data.loading.histories import Loaded as Loaded
    from data.loading.histories import load_histories as load_histories
    from data.members import Members as Members
    from data.quality.alignment import check_together as check_together
    from data.quality.alignment import line_up as line_up
    from data.quality.checks import examine as examine
    from data.quality.checks import suspect as suspect
    from data.quality.revisions import Joined as Joined
    from data.quality.revisions import Revision as Revision
    from data.quality.revisions import join as join
    from data.readers.members import read_members as read_members
    from data.readers.vendors.store import stored as stored
else:
    __all__, __getattr__ = lazy_names(
        __name__,
        {
            "bars": "Bars",
            "calendar": "Calendar",
            "history": "Finding History",
            "members": "Members",
            "readers.members": "read_members",
            "quality.revisions": "Joined Revision join",
            "loading.bars": "load",
            "loading.histories": "Loaded load_histories",
            "quality.checks": "examine suspect",
            "quality.alignment": "check_together line_up",
            "readers.vendors.store": "stored",
        },
    )
    __all__.append("InputError")
