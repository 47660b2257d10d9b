import gzip
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import data
from data import Bars, InputError
from tests.data.prices import saved, walk

FRAME = walk().round(2)


def assert_read(bars, fields=5):
    assert (bars.times == FRAME.index).all()
    np.testing.assert_allclose(np.array(bars.traded)[:fields, :, 0].T, FRAME.to_numpy()[:, :fields])


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.rename_axis(None),
        FRAME.reset_index(),
        FRAME.tz_localize("Asia/Tokyo"),
        FRAME.assign(symbol="A").reset_index().set_index(["symbol", "date"]),
        pd.concat({"A": FRAME, "B": FRAME * 2}, axis=1).swaplevel(axis=1),
    ],
)
def test_parquet(tmp_path, frame):
    frame.to_parquet(tmp_path / "A.parquet")
    assert_read(data.load(tmp_path))


def test_a_zip_archive_is_read_like_a_folder(tmp_path):
    text = FRAME.to_csv()
    files = {"p/A.csv": text, "B.csv.gz": gzip.compress(text.encode()), "C.parquet": FRAME.to_parquet()}
    bars = data.load(zipped(tmp_path / "all.zip", files | {"D.csv": "", "__MACOSX/p/._A.csv": "x", "README.txt": "x"}))
    assert_read(bars)
    assert bars.symbols == ("A", "B", "C") and "D.csv is empty" in bars.warnings[0]


def test_a_folder_may_hold_a_table_both_packed_and_unpacked(tmp_path):
    zipped(tmp_path / "all.zip", {"A.csv": FRAME.to_csv()})
    FRAME.to_parquet(tmp_path / "A.parquet")
    assert_read(data.load(saved(tmp_path, A=FRAME)))


def test_a_stale_copy_of_a_table_is_refused_with_both_names(tmp_path):
    FRAME.to_parquet(tmp_path / "A.parquet")
    with pytest.raises(InputError, match=r"A\.csv and .*A\.parquet, with different bars"):
        data.load(saved(tmp_path, A=FRAME[:3]))


def test_damaged_empty_and_swollen_files_are_refused(tmp_path):
    whole = zipped(tmp_path / "A.zip", {"A.csv": FRAME.to_csv()}).read_bytes()
    for name, content, said in [
        ("A.zip", whole[:-30], "damaged"),
        ("A.zip", whole[:100] + b"xx" + whole[102:], "damaged"),
        ("A.zip", zipped(tmp_path / "B.zip", {"a.pdf": "x"}).read_bytes(), "no price files"),
        ("A.zip", zipped(tmp_path / "B.zip", {"A.csv": b" " * (2**26 + 1)}).read_bytes(), "limit"),
        ("A.parquet", FRAME.to_parquet()[:-30], "damaged"),
    ]:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(InputError, match=said):
            data.load(tmp_path / name)


def test_a_small_parquet_file_of_very_many_rows_is_refused_unread(tmp_path):
    rows = pa.table({"date": pa.repeat(FRAME.index[0], 10**6), "close": pa.repeat(10.5, 10**6)})
    parquet.write_table(pa.concat_tables([rows] * 15), tmp_path / "A.parquet")
    with pytest.raises(InputError, match="limit of 64 MiB"):
        data.load(tmp_path / "A.parquet")


def test_the_types_of_a_parquet_file_are_kept(tmp_path):
    closes = [0.1 + 0.2, 1.234, 1e-7]
    days = FRAME.index[:3]
    columns = {"date": days.date, "symbol": pd.Categorical(["NA"] * 3), "close": closes, "flag": [True, False, True]}
    pd.DataFrame(columns | {"score": np.float32(10.1)}).to_parquet(tmp_path / "A.parquet")
    bars = data.load(tmp_path / "A.parquet", decimal=",")
    assert (bars.symbols, list(bars.times), bars.traded.close[:, 0].tolist()) == (("NA",), list(days), closes)
    assert (bars.series["flag"][:, 0].tolist(), bars.series["score"][0, 0]) == ([1, 0, 1], 10.1)


@pytest.mark.parametrize(
    "frame",
    [
        FRAME.convert_dtypes(),
        FRAME.reset_index().convert_dtypes(dtype_backend="pyarrow"),
        FRAME.astype("Sparse[float]"),
        FRAME.astype(object).assign(blob=b"\xff"),
        FRAME.astype(str).set_axis(FRAME.index.strftime("%d/%m/%Y").rename(None)),
        FRAME.set_axis(FRAME.index.as_unit("ms").asi8.astype(float)),
        FRAME.to_period("D"),
    ],
)
def test_a_frame_of_any_types(frame):
    assert_read(Bars.from_frames({"A": frame}))


@pytest.fixture(params=["frame", "file"])
def read(request, tmp_path):
    def by_one_way(frame, **options):
        if request.param == "frame":
            return Bars.from_frames({"A": frame}, **options)
        frame.to_csv(tmp_path / "A.csv", index=False)
        return data.load(tmp_path / "A.csv", **options)

    return by_one_way


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "names",
    [
        {"close": "Latest"},
        {"open": "Initial"},
        {"date": "Session"},
        {"open": "Zulu", "close": "Alfa"},
        {"date": "Jour", "open": "Avaus", "high": "Ylin", "low": "Alin", "close": "Päätös"},
    ],
)
def test_values_tell_what_names_do_not(read, names, order):
    frame = FRAME.assign(Change=FRAME.close.diff(), VWAP=(FRAME.high + FRAME.low) / 2).reset_index()
    columns = ["close", "low", "Change", "date", "VWAP", "high", "open", "volume"]
    bars = read(frame[columns].rename(columns=names)[::order])
    assert_read(bars)
    assert all(f"{name} as {field}" in bars.warnings[0] for field, name in names.items())


def test_where_values_cannot_tell_the_user_does(read):
    frame = FRAME.reset_index().rename(columns={"close": "Latest", "volume": "Qty"}).assign(Fix=FRAME.high.to_numpy())
    with pytest.raises(InputError, match="--columns close=NAME"):
        read(frame)
    assert_read(read(frame, columns="close=latest, volume=Qty"))
    assert_read(read(frame.assign(Close=1.5), columns="close=Latest,volume=Qty"))
    with pytest.raises(InputError, match="'Qyt'"):
        read(frame, columns="close=Latest,volume=Qyt")


def test_an_average_is_not_taken_for_a_lost_open(read):
    with pytest.raises(InputError, match="no Open column"):
        read(FRAME.reset_index().drop(columns="open").assign(VWAP=FRAME.close.to_numpy()))


def test_columns_without_a_header(tmp_path):
    path = tmp_path / "A.csv"
    FRAME.assign(trades=7).to_csv(path, header=False)
    assert_read(data.load(path))
    FRAME.assign(adjusted=FRAME.close / 2).iloc[:, [0, 1, 2, 3, 5, 4]].to_csv(path, header=False)
    assert_read(data.load(path))
    FRAME.iloc[:, ::-1].to_csv(path, header=False)
    assert_read(data.load(path, columns="volume=2,close=3,low=4,high=5,open=6"))
