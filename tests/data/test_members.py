import openpyxl
import pandas as pd
import pytest

import data
from data import Bars, InputError, read_members

DAYS = pd.bdate_range("2024-01-15", periods=6)
LIST = "symbol,start,end\nA,2024-01-16,2024-01-18\nA,2024-01-22,\nBRK.B,2020-01-31,2024-01-17\nGONE,2020-01-31,\n"
EXPECTED = {"A": [0, 1, 1, 0, 0, 1], "BRK-B": [1, 1, 0, 0, 0, 0], "C": [0] * 6}


def flat(times=DAYS, symbols=EXPECTED, **options):
    return Bars.from_frames({symbol: pd.Series(100.0, times) for symbol in symbols}, **options)


def by_symbol(bars):
    return bars.frame(bars.members).astype(int).to_dict("list")


def saved(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "members.csv"
    path.write_bytes(text.encode(encoding))
    return path


def test_members_are_what_the_file_says(tmp_path):
    bars = flat(members=saved(tmp_path, LIST + "OLD,2001-01-02,2002-01-02\n"))
    assert by_symbol(bars) == EXPECTED
    assert "1 without prices" in bars.warnings[0] and "GONE" in bars.warnings[0]
    for part in bars, bars.head(3), bars.only(["A"]), bars.trading(["A"]).universe:
        assert not part.members.flags.writeable
    assert by_symbol(flat().trading(["A"]).with_members(tmp_path / "members.csv").universe) == EXPECTED


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (LIST.replace(",", ";").replace("\n", "\r\n"), "utf-8-sig"),
        (LIST.replace(",", "\t").lower(), "utf-16"),
        ("My index\n\n" + LIST + ",,\nSource: my own notes\n", "cp1252"),
        (LIST.replace(",\n", ",9999-12-31\n"), "utf-8"),
        (LIST.replace(",\n", "\n"), "utf-8"),
        ("```csv\n" + LIST.replace("A,2024-01-22", "A.,2024-01-22") + "```\n", "utf-8"),
        (LIST.partition("\n")[2].replace(",", "\t"), "utf-8"),
        (LIST.replace("A,2024-01-16,", "A,2024-01-16,2024-01-16\na,2024-01-17,"), "utf-8"),
        (LIST + "A,2024-01-17,2024-01-18\n", "utf-8"),
        (
            "Name,Date added,Date removed,Ticker\na,16/01/2024,18/01/2024,A\na,22/01/2024,N/A,A\n"
            "b,01/02/2020,17/01/2024,BRK/B\n",
            "utf-8",
        ),
    ],
)
def test_files_as_people_save_them(tmp_path, text, encoding):
    assert by_symbol(flat(members=saved(tmp_path, text, encoding))) == EXPECTED


def test_a_frame_and_a_workbook(tmp_path):
    frame = pd.read_csv(saved(tmp_path, LIST), parse_dates=["start", "end"])
    assert by_symbol(flat().with_members(frame)) == EXPECTED
    assert by_symbol(flat().with_members(frame.set_index("symbol"))) == EXPECTED
    book = openpyxl.Workbook()
    for row in [frame.columns, *frame.astype(object).where(frame.notna(), None).to_numpy()]:
        book.active.append(list(row))
    book.save(tmp_path / "members.xlsx")
    assert by_symbol(flat().with_members(tmp_path / "members.xlsx")) == EXPECTED


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ("X,2024-02-30,", "not a date"),
        ("X,2024-01-02,soon", "not a date"),
        ("X,2024-01-02,2023-01-02", "before its start"),
        ("X,,2024-01-02", "no start"),
        ("X", "no start"),
        (",2024-01-02,", "no symbol"),
        ("X,2024-01-02,2024-02-02,2024-03-02", "more cells"),
        ("X,01/02/2024,", "--date-order"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, said):
    with pytest.raises(InputError, match=f"line 6: .*{said}"):
        read_members(saved(tmp_path, f"{LIST}{row}\n"))


def test_a_list_that_is_missing_or_fits_nothing(tmp_path):
    with pytest.raises(InputError, match="Cannot read"):
        flat(members=tmp_path / "none.csv")
    with pytest.raises(InputError, match="symbol,start,end"):
        flat(members=saved(tmp_path, "symbol,start\nA,2020-01-31\n"))
    with pytest.raises(InputError, match="none of the symbols"):
        flat(symbols=["Z"], members=saved(tmp_path, LIST))


@pytest.mark.parametrize(
    ("zone", "hours"), [("America/New_York", range(4, 21)), ("Australia/Sydney", range(10, 17)), ("UTC", range(24))]
)
def test_intraday_bars_go_by_their_session(tmp_path, zone, hours):
    times = pd.DatetimeIndex([day + pd.Timedelta(hours=hour) for day in DAYS for hour in hours], tz=zone)
    bars = flat(times, ["A"], members=saved(tmp_path, LIST))
    assert by_symbol(bars)["A"] == [member for member in EXPECTED["A"] for _ in hours]


def test_the_real_list(shared):
    folder = shared / "market/sp500"
    listed = pd.read_csv(folder / "members.csv", keep_default_na=False)
    symbols, days = sorted(set(listed.symbol)), ["2000-01-03", "2008-09-16", "2020-12-21"]
    members = data.read_members(folder / "members.csv").at(pd.DatetimeIndex(days), symbols)
    for day, row in zip(days, members, strict=True):
        inside = listed[(listed.start <= day) & ((listed.end == "") | (listed.end > day))]
        assert {symbol for symbol, member in zip(symbols, row, strict=True) if member} == set(inside.symbol)


@pytest.mark.parametrize(("back", "days_out"), [("2024-01-22", 0), ("2024-01-23", 2)])
def test_a_stay_that_ends_on_friday_and_one_from_monday_are_one(tmp_path, back, days_out):
    members = data.read_members(saved(tmp_path, f"symbol,start,end\nA,2024-01-02,2024-01-19\nA,{back},\n"))
    assert (~members.at(pd.bdate_range("2024-01-15", "2024-01-26"), ["A"])).sum() == days_out
