"""The CSV explorer's tasks, run on CPython."""

import csv
import io
import sys
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import pytest

with patch.object(sys, "path", [str(Path(__file__).parents[2] / "web/examples/csv-explorer"), *sys.path]):
    layout, queries, reader, records = map(import_module, ["layout", "queries", "reader", "records"])

PRICES = [["name", "price", "note"], ["Zoë", "1,5", ""], ["tea", "007", "a, b; c"]]


def open_text(text, encoding="utf-8-sig"):
    content = text if isinstance(text, bytes) else text.encode()
    return io.TextIOWrapper(io.BytesIO(content), encoding, newline="")


def read_table(text, encoding="utf-8-sig", **choices):
    detected = layout.detect_layout(open_text(text, encoding), **choices)
    assert detected.header_number is not None, detected
    return reader.read_table(open_text(text, encoding), detected.delimiter, detected.header_number)


def get_grid(table):
    return [table.header, *map(table.split_row, table.rows)]


def export_text(table, query=""):
    return b"".join(chunk for chunk, _ in queries.export_table(table, query)).decode()


@pytest.mark.parametrize(
    "text",
    [
        'name,price,note\nZoë,"1,5",\ntea,007,"a, b; c"',
        '\ufeff"name",price,note\r\nZoë,"1,5",\r\ntea,007,"a, b; c"\r\n',
        'name,price,note\rZoë,"1,5"\rtea,007,"a, b; c"\r',
        'name;price;note\nZoë;1,5;\ntea;007;"a, b; c"\n',
        "name\tprice\tnote\nZoë\t1,5\t\ntea\t007\ta, b; c\n",
        "sep=|\nname|price|note\nZoë|1,5|\ntea|007|a, b; c\n",
        'name, price, note\nZoë, "1,5", \ntea, 007, "a, b; c"\n',
        'name, price, note\nZoë,"1,5"\ntea, 007,"a, b; c"\n',
        '\n,,,,\nname,price,note,,\nZoë,"1,5",,,\n,,,,\n\ntea,007,"a, b; c",,\n,,,,\n',
    ],
)
def test_each_csv_dialect_gives_the_same_table(text):
    table = read_table(text)
    assert (table.titles, get_grid(table)) == ([], PRICES)


@pytest.mark.parametrize("padding", ["", ";;"])
def test_titles_are_separated_from_the_header(padding):
    table = read_table(f'Prices, net{padding}\n{padding}\nname;price;note\nZoë;1,5;\ntea;007;"a, b; c"\n')
    assert (table.titles, get_grid(table)) == (["Prices, net"], PRICES)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("price\n1,5\n-2,25\n", [["price"], ["1,5"], ["-2,25"]]),
        ("x,y\n1,5\n2,25\n", [["x", "y"], ["1", "5"], ["2", "25"]]),
        (",name\n0,tea\n", [["", "name"], ["0", "tea"]]),
        ("a,b\n", [["a", "b"]]),
        ("a,b\n1,2\n3,4\n5,6,7\n", [["a", "b"], ["1", "2"], ["3", "4"], ["5", "6", "7"]]),
        ('a,b\n"two\r\nlines", say "hi"\n', [["a", "b"], ["two\r\nlines", ' say "hi"']]),
    ],
)
def test_irregular_tables_lose_no_cell(text, expected):
    assert get_grid(read_table(text)) == expected


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_rejected_until_it_is_chosen(encoding):
    content = "name\nZoë\n".encode(encoding)
    with pytest.raises(records.UnreadableFile, match="Choose another encoding"):
        read_table(content)
    assert read_table(content, encoding).rows == ["Zoë"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b",,\r\n\r\n", "empty"),
        (b"PK\x03\x04\x14\x00", "not plain text"),
        (b'a,b\n1,2\n3,"4\n5,6\n', "quotes in the row at line 3"),
        (b'sep=,\na,b\n1,"2\n3,"4"\n', "quotes in the row at line 3"),
        pytest.param(b"x" * 200_000, "line 1: field larger", id="one huge line"),
    ],
)
def test_error_for_an_unreadable_file_names_the_cause(content, message):
    with pytest.raises(records.UnreadableFile, match=message):
        read_table(content)


def test_filter_requires_every_word_within_a_cell_ignoring_case():
    table = read_table("street,city\nHauptstraße,Köln\nHauptstraße,Bonn\n")
    assert queries.search_table(table, " KÖLN strasse", 9).first_rows == [["Hauptstraße", "Köln"]]
    assert queries.search_table(table, "straßeköln", 9).match_count == 0


def test_every_row_of_a_long_file_is_counted_and_exported():
    table = read_table("n\n" + "".join(f"{n}\n" for n in range(25_000)))
    expected = [str(n) for n in range(25_000) if "1" in str(n)]
    matches = queries.search_table(table, "1", 2)
    assert (matches.first_rows, matches.match_count, matches.row_count) == (
        [["1"], ["10"]],
        len(expected),
        25_000,
    )
    assert export_text(table, "1").replace('"', "").split() == ["\ufeffn", *expected]


def export_cell(cell):
    text = export_text(reader.Table([], [cell], [cell], ",", 1))
    [[header], [value]] = csv.reader(io.StringIO(text.removeprefix("\ufeff"), newline=""))
    assert header == value
    return value


@pytest.mark.parametrize(
    "cell",
    ["=1+1", " =A1", "\t=A1", "\r=A1", "@SUM(A1)", "-2+3", "-A1", "+1 555 0100", "-1\n=A1", "\uff1dA1"],
)
def test_export_escapes_formulas(cell):
    assert export_cell(cell) == f"'{cell}"


@pytest.mark.parametrize(
    "cell", ["-12", "-.5", "-1.5e-3", "+0.5%", "-$1,200.00", "-1 200,50 €", "-", "007", 'a "b",\n=c']
)
def test_export_does_not_escape_numbers_or_plain_text(cell):
    assert export_cell(cell) == cell


def test_export_counts_the_escaped_cells():
    table = read_table("phone,handle,change\n+1 555 0100,@ann,-3.5\n555 0199,bob,=A1\n")
    assert sum(count for _, count in queries.export_table(table, "")) == 3


def test_commas_in_multiline_cells_and_decimals_are_not_the_delimiter():
    table = read_table(
        'Orders;;\r\nname;address;total\r\nAnn;"1, High St\nLeeds";2,50\r\nBo;"4, Elm Rd\nYork";8,00\r\n'
    )
    assert get_grid(table) == [
        ["name", "address", "total"],
        ["Ann", "1, High St\nLeeds", "2,50"],
        ["Bo", "4, Elm Rd\nYork", "8,00"],
    ]


@pytest.mark.parametrize(
    ("text", "titles", "header", "row_count"),
    [
        (
            ",,Results,,\nteam,city,won,drawn,lost\nOwls,York,1,2,3\n",
            ["Results"],
            "team city won drawn lost",
            1,
        ),
        ("Visitors,,\nname,host,note\nAnn,,\nBo,Kim,\nCy,,\nDi,,\n", ["Visitors"], "name host note", 4),
        (
            "Stock;;;Printed today\nitem;bin;count;note\ntea;A;1;x\n",
            ["Stock Printed today"],
            "item bin count note",
            1,
        ),
        (
            "Prices, net\nEUR, 2026\nitem;price\ntea;1,5\nrice;2,5\n",
            ["Prices, net", "EUR, 2026"],
            "item price",
            2,
        ),
        ("sep=;\nPrices\n\nitem;price\ntea;1\n", ["Prices"], "item price", 1),
        ("id,tags\n1,a;b\n2,c;d\n3,e;f\n", [], "id tags", 3),
    ],
    ids=[
        "centered",
        "sparse rows",
        "two cells",
        "commas in titles",
        "declared delimiter",
        "semicolons in cells",
    ],
)
def test_header_is_detected(text, titles, header, row_count):
    table = read_table(text)
    assert (table.titles, table.header, len(table.rows)) == (titles, header.split(), row_count)


@pytest.mark.parametrize(
    ("text", "delimiter", "expected"),
    [
        ("a,b;c\nd,e;f\n", ";", [["a,b", "c"], ["d,e", "f"]]),
        ("a,b;c\nd,e;f\n", ",", [["a", "b;c"], ["d", "e;f"]]),
        ("name\nAnn\nBo\nLee, Kim\n", records.NO_DELIMITER, [["name"], ["Ann"], ["Bo"], ["Lee, Kim"]]),
    ],
)
def test_ambiguous_delimiter_must_be_chosen(text, delimiter, expected):
    assert layout.detect_layout(open_text(text)).delimiter is None
    assert get_grid(read_table(text, delimiter=delimiter)) == expected


@pytest.mark.parametrize(
    ("text", "header_number", "expected"),
    [
        ("Ann,12\nBo,13\n", layout.NO_HEADER, [[], ["Ann", "12"], ["Bo", "13"]]),
        ("city,2025,2026\nYork,1,2\n", 1, [["city", "2025", "2026"], ["York", "1", "2"]]),
        ("Stock,,today\nitem,bin,count\ntea,A,1\n", 2, [["item", "bin", "count"], ["tea", "A", "1"]]),
        ("Report:,Stock\n\nitem,count\ntea,1\n", 3, [["item", "count"], ["tea", "1"]]),
        ("a,b\nc,d\ne,f\nv,w,x,y,z\n", 1, [["a", "b"], ["c", "d"], ["e", "f"], [*"vwxyz"]]),
    ],
    ids=["no header", "years", "wide title", "metadata", "overlong row"],
)
def test_ambiguous_header_must_be_chosen(text, header_number, expected):
    detected = layout.detect_layout(open_text(text))
    assert (detected.delimiter, detected.header_number) == (",", None)
    assert get_grid(read_table(text, header_number=header_number)) == expected


def test_export_of_a_table_without_a_header_has_only_its_padded_rows():
    table = read_table("1,2\n3\n4,5\n", delimiter=",", header_number=layout.NO_HEADER)
    assert export_text(table) == '\ufeff"1","2"\r\n"3",""\r\n"4","5"\r\n'
