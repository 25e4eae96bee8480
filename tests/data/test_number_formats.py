import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgn_hf.data.number_formats import shown


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (2.5, "General", "2.5"),
        (0, "General", "0"),
        (0.1 + 0.2, "", "0.3"),
        (13812345678901234, "General", "13812345678901234"),
        (-42, "0000", "-0042"),
        (3.1, "0.00", "3.10"),
        (3.14159, "0.00", "3.14159"),
        (0.15, "0%", "15%"),
        (0.15, "#%", "15%"),
        (0.15, r"0.00\ %", "15.00 %"),
        (0.155, "#,##0.0#%", "15.5%"),
        (-0.07, "[Blue]0.0%_);[Red](0.0%)", "-7.0%"),
        (-0.07, "+0%;-0%", "-7%"),
        (15, r"0\%", "15%"),
        (15, '0.0" %"', "15.0 %"),
        (1234.5, "#,##0.00", "1234.50"),
        (3.1, '"¥"#,##0.00_);[Red]("¥"#,##0.00)', "3.10"),
        (3.1, r"#,##0.00\ [$€-407]", "3.10"),
        (3.1, r'_($* #,##0.00_);_($* \(#,##0.00\);_($* "-"??_);_(@_)', "3.10"),
        (5, '0 "kg; net"', "5 kg; net"),
        (5, 'General"个"', "5个"),
        (1_500_000, '0.0,,"M"', "1.5M"),
        (1_500_000, "0.0,,", "1.5"),
        (21341234, r"00000\-0000", "02134-1234"),
        (5551234567, "(000) 000-0000", "(555) 123-4567"),
        (123456, r'0\.0,"万"', "123456"),
        (0.15, "[Red][<0.1]0.0%;0%", "15%"),
        (5, "[<1]0%;0", "5"),
        (0.25, "# ?/?", "0.25"),
        (1500, "0.00E+00", "1500"),
        (42, "@", "42"),
    ],
)
def test_a_number_as_its_format_shows_it(value, number_format, text):
    assert shown(value, number_format) == text


@given(st.floats(-1e30, 1e30), st.sampled_from(["General", "0", "#", "0000", "#,##0.00", "#.##", ".0", "?.??"]))
def test_no_format_rounds(value, number_format):
    assert float(shown(value, number_format)) == float(f"{value:.15g}")


@given(st.floats(-1e300, 1e300), st.text('0#?,.%"\\;[]_*-E a', max_size=8))
def test_no_format_fails(value, number_format):
    assert any(map(str.isdigit, shown(value, number_format)))
