import gzip
import subprocess
import sys
import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

import data
from data import InputError

CLEAN = """Date,Open,High,Low,Close,Volume
2024-01-12,1200.5,1300,1100,1250.25,1500000
2024-01-15,1250,1260,990,999.5,2000
"""
BARS = [[1200.5, 1300, 1100, 1250.25, 1500000], [1250, 1260, 990, 999.5, 2000]]
SAME_BARS = {
    "clean": CLEAN,
    "crlf, bom and blank lines": "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "titles and a footer": 'My "prices\nAs of,2024-02-01\n\n' + CLEAN + "\nSource: the exchange\n",
    "repeated header": CLEAN.replace("\n2024-01-15", "\nDate,Open,High,Low,Close,Volume\n2024-01-15"),
    "tabs": CLEAN.replace(",", "\t"),
    "padded pipes": CLEAN.replace(",", " | "),
    "trailing separators": CLEAN.replace("0\n", "0,,\n"),
    "semicolons after commas": CLEAN.replace("\n", ";\n"),
    "no header": CLEAN.partition("\n")[2],
    "numbered names": CLEAN.replace("Open,High,Low,Close,Volume", "1. open,2. high,3. low,4. close,5. volume"),
    "initials": CLEAN.replace("Date,Open,High,Low,Close,Volume", "t,o,h,l,c,v"),
    "unnamed index": CLEAN.replace("Date", ""),
    "row numbers": "," + CLEAN.replace("\n2024-01-12", "\n0,2024-01-12").replace("\n2024-01-15", "\n1,2024-01-15"),
    "german": "Datum;Eröffnung;Hoch;Tief;Schlusskurs (EUR);Stück\n"
    "15.01.2024;1.250,00 €;1.260,00 €;990,00 €;999,50 €;2.000\n"
    "12.01.2024;1.200,50 €;1.300 €;1.100 €;1.250,25 €;1.500.000\n",
    "french": "Date;Ouverture;Plus haut;Plus bas;Clôture;Volume\n"
    "12 janv. 2024;1\u202f200,5;1 300;1 100;1 250,25;1,5M\n15 janv. 2024;1 250;1 260;990;999,5;2K\n",
    "dollars": "Date,Close/Last,Volume,Open,High,Low\n"
    '01/15/2024,$999.50,"2,000","$1,250.00","$1,260",$990\n01/12/2024,"$1,250.25",1.5M,"$1,200.50","$1,300","$1,100"\n',
    "chinese": CLEAN.replace("Date,Open,High,Low,Close,Volume", "日期,开盘,最高,最低,收盘,成交量"),
    "two header rows": CLEAN.replace("Date", "Price").replace("Volume\n", "Volume\nTicker,X,X,X,X,X\nDate,,,,,\n"),
    "ticker row first": "Ticker,X,X,X,X,X\n"
    + CLEAN.replace("Date", "Price").replace("Volume\n", "Volume\nDate,,,,,\n"),
    "prefixed names": CLEAN.replace("Open,High,Low,Close,Volume", "X.Open,X.High,X.Low,X.Close,X.Volume"),
}


@pytest.fixture
def load(tmp_path):
    def write_and_load(content, name="X.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return data.load(tmp_path / name, **options)

    return write_and_load


def closes(*cells, separator=";"):
    return "".join(
        f"{row}\n" for row in ["Date;Close", *(f"2024-01-{n + 10};{cell}" for n, cell in enumerate(cells))]
    ).replace(";", separator)


def dated(*cells):
    return "Date;Close\n" + "".join(f"{cell};{n + 10}.5\n" for n, cell in enumerate(cells))


def labels(bars):
    return [bars.iso_time(row) for row in range(len(bars))]


def assert_same_bars(bars):
    assert (bars.symbols, labels(bars)) == (("X",), ["2024-01-12", "2024-01-15"])
    assert np.hstack(bars.traded[:5]).tolist() == BARS


@pytest.mark.parametrize("kind", SAME_BARS)
def test_layouts(load, kind):
    assert_same_bars(load(SAME_BARS[kind]))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-8-sig", "cp1252"])
def test_encodings(load, encoding):
    assert_same_bars(load(SAME_BARS["german"].encode(encoding)))


def test_shift_jis(load):
    text = "7203 東証1部 トヨタ自動車 輸送用機器\n日付,始値,高値,安値,終値,出来高\n" + SAME_BARS["no header"]
    assert_same_bars(load(text.encode("cp932")))


@pytest.mark.parametrize("header", ["", "Giorno,Fondo\n", "Report 2024\n\nGiorno,Fondo\n"])
@pytest.mark.parametrize("spelling", ["2024/1/{}", "2024年1月{}日", "{}.1.2024", "{} Jan 24"])
def test_an_unknown_header_costs_no_row(load, header, spelling):
    bars = load(header + "".join(f"{spelling.format(day)},{day}.5\n" for day in range(8, 20)))
    assert labels(bars) == [f"2024-01-{day:02}" for day in range(8, 20)]


def test_a_misspelt_first_date_is_not_taken_for_a_header(load):
    with pytest.raises(InputError, match="line 1"):
        load("2024-0l-11,10.5\n2024-01-12,10.5\n2024-01-15,10.5\n")


def test_a_first_row_without_a_date_is_not_taken_for_a_header(load):
    bars = load(SAME_BARS["prefixed names"].replace("Volume\n", "Volume\n,10.5,11,9,10,5\n"))
    assert_same_bars(bars)
    assert "line 2: a row left out for having no date" in bars.warnings[0]


def test_one_unknown_column_beside_the_volume_is_the_close(load):
    bars = load("time,CAC 40,volume\n2024-01-12,5630.76,700000\n")
    assert (bars.close[0, 0], bars.volume[0, 0]) == (5630.76, 700000) and "CAC 40 as close" in " ".join(bars.warnings)


def test_gzip(load):
    assert_same_bars(load(gzip.compress(CLEAN.encode()), "X.csv.gz"))


def test_a_workbook_with_a_sheet_per_symbol(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    for symbol in "Y", "X":
        sheet = book.create_sheet(symbol)
        sheet.append(["Date", "Open", "High", "Low", "Close", "Volume"])
        for day, bar in zip((12, 15), BARS, strict=True):
            sheet.append([datetime(2024, 1, day), *bar])
    book.save(tmp_path / "book.xlsx")
    bars = data.load(tmp_path / "book.xlsx")
    assert bars.symbols == ("X", "Y")
    assert_same_bars(bars.trading(["X"]))


@pytest.mark.parametrize(
    "cells",
    [
        ("2024/1/12", "2024/1/15"),
        ("20240112", "20240115"),
        ("240112", "240115"),
        ("12012024", "15012024"),
        ("12/01/24", "15/01/24"),
        ("1/12/2024 4:00 PM", "1/15/2024 4:00 PM"),
        ("Jan 12, 2024", "Monday, January 15th, 2024"),
        ("12-Jan-24", "15-Jan-24"),
        ("12 de enero de 2024", "15 de enero de 2024"),
        ("2024年1月12日", "2024年1月15日"),
        ("45303", "45306"),
        ("1705069800", "1705329000"),
        ("1705017600000", "1705276800000"),
        ("1705017600000000000", "1705276800000000000"),
        ("2024-01-12 00:00:00+09:00", "2024-01-15 00:00:00+09:00"),
        ("2024-01-12T05:00:00.000Z", "2024-01-15T05:00:00.000Z"),
        ("2024-01-12T21:00:00Z", "2024-01-15T21:00:00Z"),
        ("2024-01-11T15:00:00Z", "2024-01-14T15:00:00Z"),  # midnight in Tokyo
    ],
)
def test_date_spellings(load, cells):
    assert labels(load(dated(*cells))) == ["2024-01-12", "2024-01-15"]


@pytest.mark.parametrize(
    "cells",
    [
        ("2024-01-12 14:30", "2024-01-12 14:31"),
        ("2024-01-12 09:30:00-05:00", "2024-01-12 20:01:00+05:30"),
        ("2024-01-12 09:30:00.000-05:00", "2024-01-12 14:31:00 UTC"),
        ("20240112 143000", "20240112 143100"),
        ("Jan 12 2024 2:30 pm", "Jan 12 2024 2:31 pm"),
        ("1705069800", "1705069860"),
    ],
)
def test_intraday_times_are_utc_where_the_zone_is_known(load, cells):
    assert labels(load(dated(*cells))) == ["2024-01-12T14:30:00", "2024-01-12T14:31:00"]


@pytest.mark.parametrize("times", [("93000", "100000"), ("930", "1000"), ("9:30 AM", "2024-01-12 10:00:00")])
def test_a_separate_time_column(load, times):
    bars = load("<DATE>,<TIME>,<CLOSE>\n20240112,{},1.5\n20240112,{},1.6\n".format(*times))
    assert labels(bars) == ["2024-01-12T09:30:00", "2024-01-12T10:00:00"]


def test_iso_dates_match_pandas_over_centuries(load):
    times = pd.date_range("1890-01-01", "2110-01-01", freq="37D")
    assert load(dated(*times.strftime("%Y-%m-%d"))).times.tolist() == times.tolist()


def test_one_late_row_settles_the_date_order(load):
    assert labels(load(dated("01/02/2024", "02/02/2024", "13/02/2024")))[0] == "2024-02-01"


def test_an_ambiguous_date_order_is_asked_for(load):
    text = dated("01/02/2024", "01/03/2024")
    with pytest.raises(InputError, match=r"line 2.*01/02/2024.*--date-order dmy or --date-order mdy"):
        load(text)
    assert labels(load(text, date_order="dmy")) == ["2024-02-01", "2024-03-01"]
    assert labels(load(text, date_order="mdy")) == ["2024-01-02", "2024-01-03"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (("1.234", "1.234,5"), [1234, 1234.5]),
        (("1,234", "1,2"), [1.234, 1.2]),
        (("0.999", "1.001"), [0.999, 1.001]),
        (("1'234.5", "1,23,456.5"), [1234.5, 123456.5]),
        (("USD 12", "1.3e1"), [12, 13]),
    ],
)
def test_the_whole_column_settles_the_decimal_mark(load, cells, expected):
    assert load(closes(*cells)).close[:, 0].tolist() == expected


def test_an_ambiguous_decimal_mark_is_asked_for(load):
    text = closes("1.234", "1.250")
    with pytest.raises(InputError, match=r"line 2.*1\.234.*--decimal"):
        load(text)
    assert load(text, decimal=",").close[0, 0] == 1234
    assert load(text, decimal=".").close[0, 0] == 1.234
    assert load(text.replace(";", ",")).close[0, 0] == 1.234
    with pytest.raises(InputError, match="--decimal"):
        load(closes('"1.234"', separator=","))


def test_a_long_table(load):
    bars = load("day,ticker,close\n2024-01-12,NA,1.5\n2024-01-15,B,3\n2024-01-15,NA,2\n")
    assert bars.symbols == ("B", "NA")
    np.testing.assert_array_equal(bars.close, [[np.nan, 1.5], [3, 2]])


def test_a_symbol_typed_in_another_case_is_the_same_symbol(load):
    bars = load("date,symbol,close\n2024-01-11,abc ,1.5\n2024-01-12,ABC,2\n2024-01-15,ABC,2\n")
    assert (bars.symbols, len(bars)) == (("ABC",), 3)


def test_among_many_tickers_nav_is_not_the_close(load):
    tickers = ["NAV", "SYM", "DAY", *(f"S{n}" for n in range(20))]
    assert load(f"Date,{','.join(tickers)}\n2024-01-12{',1.5' * 23}\n").symbols == tuple(sorted(tickers))


def test_a_wide_table_whose_tickers_look_like_column_names(load):
    bars = load("Unnamed: 0,Date,LOW,C,V,NEW\n0,2024-01-12,200.5,50,260,\n1,2024-01-15,201,51,261,\n")
    assert (bars.symbols, bars.close[1].tolist()) == (("C", "LOW", "V"), [51, 201, 261])
    assert "next close" in bars.warnings[0]
    assert "no prices for NEW" in bars.warnings[1]


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ("2024-01-16,10,11,9,0,5", "at or below zero"),
        ("2024-01-16,10,9,11,10,5", "high under the low"),
        ("2024-01-16,10,11,9,100,5", "outside the high and low"),
        ("2024-01-16,10,11,9,ten,5", "not a number"),
        ("2024-01-16,10,11,9,1\x000,5", "not a number"),
        ("2024-01-16,10,inf,9,10,5", "not a number"),
        ("2024-01-16,10,11,9,10,-5", "negative volume"),
        ("2024-01-16,null,null,null,null,null", "no close"),
        ("2024-01-16,1000,1001,999,1000", "cut short"),
        ("Average,10,11,9,10,5", "no date"),
        ("2024-01-15,1250,1260,990,999.5,0", "repeated"),
    ],
)
def test_a_bad_row_is_left_out_and_named(load, row, said):
    bars = load(CLEAN + row)
    assert_same_bars(bars)
    assert [said in warning and "X.csv, line 4" in warning for warning in bars.warnings] == [True]


def test_rounding_does_not_cost_a_bar(load):
    bars = load("Date,Open,High,Low,Close\n2024-01-12,10,10.5,10.001,10.51\n")
    assert (bars.high[0, 0], bars.low[0, 0], bars.warnings) == (10.51, 10, ())


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("", "is empty"),
        ("Date,Close\n", "no rows"),
        ("hello\nworld\n", "no table of prices"),
        ("日付,終値\n2024年1月12日,10\n".encode("cp932").decode("cp949"), 'garbled, save the file as "CSV UTF-8"'),
        ("Date,Close\n2024-01-12,\n", "no prices"),
        ("Date,Close\n2024-01-12,-1\n", "No usable bars.*line 2"),
        (CLEAN + "2024-01-12,10,11,9,10,5\n", "lines 2 and 4: two different bars for 2024-01-12"),
        (CLEAN + "2024-02-30,10,11,9,10,5\n", "line 4: '2024-02-30' is not a date"),
        (CLEAN + "01-16,10,11,9,1O,5\n", "line 4: '01-16' is not a date"),
        (CLEAN + '2024-01-16,"10,11,9,10,5\n', "never closed"),
        (CLEAN.replace("Open", "Other"), "no Open column"),
        (CLEAN.replace("Close", "Other"), "no Close column"),
        (CLEAN.replace("Volume", "Close"), "more than one Close"),
        ("Date,Avaus,Ylin,Alin,Päätös\n2024-01-12,10.1,10.2,10,10.1\n", "name them Open, High, Low and Close"),
        (closes("999.5", "1,001.5", separator=","), "line 3: more cells than the header"),
        (closes("1.5", "1,5"), "line 3.*decimal mark"),
        (closes("$1.5", "£1.5"), "mixes currencies: GBP, USD"),
        (dated("13/01/2024", "14/01/2024", "01/15/2024"), "line 4.*is not a date"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged gzip"),
        (b"PK\x03\x04 and no more", "not a readable .xlsx"),
    ],
)
def test_refusals(load, content, said):
    with pytest.raises(InputError, match=said) as refusal:
        load(content)
    assert "X.csv" in str(refusal.value)


def test_size_limits(load, tmp_path):
    with pytest.raises(InputError, match="limit"):
        load(gzip.compress(b"0" * 2**20) * 5000)
    with (tmp_path / "sparse.csv").open("wb") as file:
        file.truncate(5 * 2**30)
    with zipfile.ZipFile(tmp_path / "packed.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("sheet.xml", b" " * (2**26 + 1))
    for name in "sparse.csv", "packed.xlsx":
        with pytest.raises(InputError, match="limit"):
            data.load(tmp_path / name)


def test_a_clean_file_needs_no_heavy_library(tmp_path):
    (tmp_path / "X.csv").write_text(CLEAN)
    script = "import sys, data; data.load(sys.argv[1]); print(*sys.modules)"
    ran = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True, check=True)
    assert not {"yfinance", "exchange_calendars", "openpyxl", "numba"} & set(ran.stdout.split())


@pytest.mark.parametrize("title", ["±┌──┐ß", "\u200b–İ→\xa0★)é----é", ';®***é ÄÖÜ "€" =====', "📈" * 9])
def test_utf8_is_read_as_utf8_however_odd_its_first_words(load, title):
    bars = load(f"{title}\nDate,Symbol,Close\n2024-01-12,ÖRSTED,€12.5\n")
    assert (bars.symbols, bars.close.tolist()) == (("ÖRSTED",), [[12.5]])


@pytest.mark.parametrize("padding", range(12))
def test_utf8_is_read_wherever_the_sample_of_its_encoding_ends(load, padding):
    rows = [f"トヨタ自動車,{day:%Y-%m-%d},12.5\n" for day in pd.bdate_range("2020-01-06", periods=400)]
    bars = load(" " * padding + "Symbol,Date,Close\n" + "".join(rows))
    assert (bars.symbols, len(bars)) == (("トヨタ自動車",), 400)


def test_utf8_whose_only_accent_is_far_down(load):
    days = pd.bdate_range("2010-01-04", periods=2000)
    rows = [f"{day:%Y-%m-%d},{symbol},12.5\n" for symbol in ("ABB", "ÖRSTED") for day in days]
    assert load("Date,Symbol,Close\n" + "".join(rows)).symbols == ("ABB", "ÖRSTED")


@pytest.mark.parametrize(
    "text",
    [
        closes("£12.5", "£13.5", separator=","),
        closes("12,5 €", "13,5 €"),
        closes("€12,5", "€13,5"),
        closes("12,5", "13,5").replace("Close", "Clôture"),
        "Date;Ouverture;Plus haut;Plus bas;Clôture;Volume\n"
        "2024-01-10;12;14;11;12,5;900\n2024-01-11;13;14;11;13,5;800\n",
    ],
)
def test_windows_1252_with_too_few_accents_to_detect_it_by(load, text):
    assert load(text.encode("cp1252")).traded.close[:, 0].tolist() == [12.5, 13.5]


def test_an_unknown_sign_on_one_price_is_not_taken_for_a_currency(load):
    bars = load(closes("12", "13½", "14"))
    assert bars.close[:, 0].tolist() == [12, 14] and "not a number" in bars.warnings[0]
