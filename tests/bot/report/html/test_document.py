"""Where a page may be written."""

import pytest

from bot.report.html.document import write_page
from data import InputError


def test_a_report_never_replaces_a_price_file(tmp_path):
    prices = tmp_path / "ABC.csv"
    prices.write_text("Date,Close")
    with pytest.raises(InputError, match="named like a table"):
        write_page(prices, "", "", "", [])
    assert prices.read_text() == "Date,Close"
