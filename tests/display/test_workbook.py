import pandas as pd
import pytest

from pylod.display.cells import Table
from pylod.display.workbook import write_workbook

openpyxl = pytest.importorskip("openpyxl")


def test_numbers_keep_their_digits_and_get_formats_that_show_them(tmp_path):
    numbers = pd.DataFrame(
        {
            "term": ["short", "long " * 40],
            "level": [2019, 2020],
            "df": [3.0, 1200.0],
            "coefficient": [0.123456789, 3e-7],
            "p_value": [1e-30, 0.5],
            "bic": [123456789.123, 123456799.5],
        }
    )
    table = Table("t", "=Caption", [], 1, numbers, False, "A note.", {"bic": "BIC"}, "* is lowest.")
    write_workbook([table], tmp_path / "t.xlsx", {"level": "year", "bic": "criterion"})
    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx")["t"]
    assert (sheet["A1"].value, sheet["A1"].data_type, sheet.freeze_panes) == ("=Caption", "s", "A4")
    assert [cell.value for cell in sheet[4]] == numbers.iloc[0].tolist()
    assert sheet["A2"].value == "A note."
    headings = ["Term", "Year", "df", "Coefficient", "p-value", "BIC"]
    assert [cell.value for cell in sheet[3]] == headings
    formats = ["General", "#,##0", "#,##0.0000", '[<0.0001]"<0.0001";0.0000', "#,##0.00"]
    assert [cell.number_format for cell in sheet[4][1:]] == formats
    assert sheet["D5"].number_format == "0.00E+00"
    assert sheet.column_dimensions["F"].width > len("123,456,789.12")
    assert sheet.row_dimensions[5].height >= 3 * 15
