import pytest

from data import InputError
from data.options import Options
from data.readers.deposits import as_text


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "paid.csv").write_text(text, encoding="utf-8")
        return as_text(tmp_path / "paid.csv", Options(**options))

    return read


@pytest.mark.parametrize(
    "text",
    [
        "date,amount\n2024-01-15,7000\n2024-02-15,-20.5\n",
        "2024-01-15,7000\n2024-02-15,-20.5",
        "date,amount,\n2024-01-15,7000 USD,\n2024-02-15,(20.50),\nTotal,6979.5,\n",
        "date,type,amount\n2024-01-15,deposit,7000\n2024-02-15,withdrawal,-20.5\n",
        "date,amount,note\n2024-01-15,7000,bonus\n2024-02-15,-20.5",
        "Datum;Betrag\n15.01.2024;7.000,00 €\n15.02.2024;-20,50 €\n",
        "日付,金額\n2024年1月15日,0.7万円\n2024年2月15日,-20.5円\n",
    ],
)
def test_one_column_of_signed_amounts_is_read(read, text):
    assert read(text) == "2024-01-15=7000,2024-02-15=-20.50"


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("date,deposit,withdrawal\n2024-01-15,500,\n2024-02-15,,200\n", "deposit, withdrawal"),
        ("date,type,amount\n2024-01-15,deposit,500\n2024-02-15,withdrawal,200\n", "amount, type"),
        ("id,date,amount\n1,2024-01-15,500\n2,2024-02-15,-200\n", "id, amount"),
        ("date,balance,amount\n2024-01-15,500,500\n2024-02-15,300,-200\n", "balance, amount"),
        ("date,withdrawal\n2024-01-15,500\n", "withdrawal"),
        ("date,balance\n2024-01-15,500\n", "balance"),
    ],
)
def test_unclear_amounts_are_refused_with_the_columns(read, text, columns):
    with pytest.raises(InputError, match=f"it has {columns}[.]"):
        read(text)


@pytest.mark.parametrize("row", ["2024-02-15,7OOO\n", "2024-02-15,\n", "2024-02-15", ",500\n", "l5/02/2024,500\n"])
def test_a_mistyped_row_is_refused_with_its_line(read, row):
    with pytest.raises(InputError, match="line 3"):
        read(f"date,amount\n2024-01-15,500\n{row}")


@pytest.mark.parametrize("date", ["Feb 15", "February", "tbd"])
def test_a_payment_with_words_for_its_date_is_not_dropped_like_a_total(read, date):
    with pytest.raises(InputError, match="line 3: the row has no date"):
        read(f"date,amount\n2024-01-15,500\n{date},200\n2024-03-15,100\n")


def test_the_flags_for_reading_apply(read):
    text = "date;amount\n05/01/2024;1.500\n"
    with pytest.raises(InputError, match="--date-order"):
        read(text)
    assert read(text, date_order="dmy", decimal=",") == "2024-01-05=1500"


def test_amounts_with_an_unknown_sign_are_quoted_and_not_taken_for_dates(read):
    with pytest.raises(InputError, match=r"line 2: no amount can be read in '1.000,00 ¤'"):
        read("Datum;Betrag\n15.01.2024;1.000,00 ¤\n15.02.2024;2.500,00 ¤\n")
