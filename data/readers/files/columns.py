"""This module knows what vendors call each column. Case, accents, spaces, punctuation and units do not count."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from data.columns import QUOTE_CURRENCIES, plain
from data.history import NoPricesError
from sinnbot_runtime.errors import InputError

FieldColumns = dict[str, int]  # the position of each field's column, from 0

# Where a table has two names of one field, the earlier wins: "close" before "last" before "price".
_NAMES = {
    "date": """date datetime tradedate tradingdate exchangedate pricedate dateandtime timestamp datum fecha data
        dato tarih päivä day dt dtyyyymmdd observationdate opentime timeopen gmttime localtime timeutc dateutc
        datetimeutc timestamputc tsevent windowstart
        unix unixtime unixtimestamp epoch séance handelstag ngày tanggal
        дата 日期 交易日期 日付 データ日付 날짜 일자""",
    "time": "time zeit uhrzeit hora heure ora tijd czas время 时间 時刻",
    "symbol": "symbol ticker tickersymbol tic sym tckrsymb tscode ric code símbolo symbole stock instrument name",
    "open": """open openprice openingprice opening priceopen pxopen opnpric first eröffnung eröffnungskurs erster
        erstkurs apertura abertura ouverture ouv openingskoers otwarcie öppning öppningskurs açilis pembukaan
        открытие откр 开盘 开盘价 開盤 開盤價 始値 시가""",
    "high": """high highprice pricehigh pxhigh hghpric dayhigh highest max maximum hoch tageshoch höchstkurs máximo
        máxima máx massimo plushaut haut hoog hoogste najwyższy högsta yüksek tertinggi максимум макс
        最高 最高价 最高價 高値 고가""",
    "low": """low lowprice pricelow pxlow lwpric daylow lowest min minimum tief tagestief tiefstkurs mínimo mínima
        plusbas bas laag laagste najniższy lägsta düşük terendah минимум мин 最低 最低价 最低價 安値 저가""",
    "close": """close closeprice closingprice closing closelast priceclose pxlast clspric schluss schlusskurs cierre
        fechamento clôture clot fermeture chiusura slot slotkoers zamknięcie stängning slutkurs kapanis закрытие
        收盘 收盘价 收盤 收盤價 終値 종가 last lastprice último dernier zuletzt letzter laatste ostatnio senaste
        şimdi terakhir settle settlement nav price kurs precio preço prezzo cours koers цена value""",
    "adj_close": """adjclose adjustedclose closeadj closeadjusted adjcloseprice adjustedcloseprice adjusted
        adjustedclosingprice adjprice adjustedprice cierreajustado cierreajus fechamentoajustado clôtureajustée
        coursajusté chiusuraaggiustata bereinigterschlusskurs adjschluss 調整後終値 終値調整値""",
    "adj_open": "adjopen adjustedopen",
    "adj_high": "adjhigh adjustedhigh",
    "adj_low": "adjlow adjustedlow",
    "volume": """volume tickvol tickvolume vol totalvolume tradedvolume sharestraded totaltradedquantity tottrdqty
        ttltradgvol noofshares pxvolume volumen volumes volumi stück stücke wolumen volym hacim объём
        成交量 出来高 거래량 adjvolume""",
    "dividend": "dividend dividendamount divcash exdividend dividends cashdividend div dividende dividendo dividendos",
    "split": "split splitcoefficient splitfactor splitratio stocksplits stocksplit splits",
    "currency": "currency ccy währung moneda devise valuta",
}
_INITIALS = {"t": "date", "o": "open", "h": "high", "l": "low", "c": "close", "v": "volume"}
_VOLUME_IN = re.compile(
    r"(?i:vol(ume)?)[ _.]+(?!MA$|[SE]MA)([A-Z]{2,5}|'?000s?|(?i:(in[ _])?(million|thousand|lot|tick|[mk])s?))"
)
NUMERIC = ("open", "high", "low", "close", "adj_close", "volume", "dividend", "split")


_FIELDS = {plain(name): (field, rank) for field, names in _NAMES.items() for rank, name in enumerate(names.split())}


_ACCENTED = [name for names in _NAMES.values() for name in names.split() if not name.isascii()]


def field_of(name: str) -> str | None:
    """Return the field that a column's name stands for, such as "close" for Schlusskurs, or None if it is unknown."""
    return _FIELDS.get(plain(name), (None,))[0]


def find_columns(names: Sequence[str], chosen: Mapping[str, str] | None = None) -> FieldColumns:
    """Return the position of each field that a header has. The user's `chosen` columns come before the known names."""
    return dict(_cached_columns(tuple(names), tuple(positions_of(names, chosen or {}).items())))


@lru_cache(maxsize=64)  # the files of a folder share their header
def _cached_columns(names: tuple[str, ...], chosen: tuple[tuple[str, int], ...]) -> FieldColumns:
    """Do the work of `find_columns`, with arguments that can be cached. `chosen` has pairs of a field and a position.

    Of several names for one field, the best ranked wins. A table that has only adjusted prices uses them as its prices.
    """
    keys = [plain(name) for name in names]
    picked = dict(chosen)
    known = sorted(
        (*ranked, i) for i, name in enumerate(names) if (ranked := _ranked(name)) and i not in picked.values()
    )
    best = {field: i for field, _, i in reversed(known)}
    found = dict(sorted(best.items(), key=lambda item: item[1]))
    if {"o", "h", "l", "c"} <= set(keys) and len(keys) <= 12:  # alone or among many, these are tickers
        found = {field: keys.index(key) for key, field in _INITIALS.items() if key in keys} | found
    found |= picked
    if "date" not in found and "time" in found:
        found["date"] = found.pop("time")
    adjusted = {field[4:]: found.pop(field) for field in ("adj_open", "adj_high", "adj_low") if field in found}
    if "close" not in found and "adj_close" in found:
        found |= adjusted | {"close": found["adj_close"]}
    return found


def positions_of(names: Sequence[str], chosen: Mapping[str, str]) -> FieldColumns:
    """Return the positions of the columns that the user chose by name or by number, for those that this header has."""
    if not chosen:
        return {}
    positions = {str(i + 1): i for i in range(len(names))}
    positions |= {name.strip(' "').casefold(): i for i, name in enumerate(names)}
    return {field: positions[name.casefold()] for field, name in chosen.items() if name.casefold() in positions}


@lru_cache(maxsize=4096)
def _ranked(name: str) -> tuple[str, int] | None:
    """Return the field that a column's name stands for and the name's rank, or None. The lowest rank is preferred.

    A volume in money ranks last, so that Volume BTC is preferred to Volume USDT.
    """
    ranked = _FIELDS.get(plain(name)) or _FIELDS.get(plain(_with_accents_restored(name)))
    if ranked is None and _VOLUME_IN.fullmatch(name.strip()):
        ranked = "volume", len(_FIELDS)
    if ranked and ranked[0] == "volume" and QUOTE_CURRENCIES.search(name):
        return "volume", len(_FIELDS) + 1
    return ranked


def _with_accents_restored(name: str) -> str:
    """Return the known name that this one is in a wrongly detected encoding, such as clôture for Cl矌ure, or else "".

    A short header can be too little to tell an old encoding by. Each accent, perhaps with the letter after it, then
    comes out as some other character.
    """
    if name.isascii() or not re.search("[a-z]{3}", name):
        return ""
    pattern = re.sub(r"[^\0-\x7f]", "[^a-z].?", re.escape(name[:30].lower().replace(" ", "")))
    return next((known for known in _ACCENTED if re.fullmatch(pattern, known)), "")


def require_prices(found: FieldColumns, names: Sequence[str], source: str) -> None:
    """Refuse a table that has no close, or that has a high and a low but no open.

    The latter has most likely lost a column, and must not pass for a table of closes only.
    """
    required = ["close", "open"] if "high" in found and "low" in found else ["close"]
    for field in required:
        if field not in found:
            listed = ", ".join(name[:30] for name in names[:12] if name)
            error = NoPricesError if field == "close" else InputError
            raise error(
                f"{source} has no {field.title()} column. Its columns are: {listed}. "
                f"If one of them is the {field}, pass --columns {field}=NAME."
            )
