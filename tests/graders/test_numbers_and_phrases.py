"""Numbers are read whole, and phrases are found as a reader would find them."""

import time
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from workbench import checks


def passes(check, output):
    return check(None, wb.Trial("v", "c", 1, output=output)).passed


READINGS = {
    "7250": [
        *("7,250", r"\boxed{7{,}250}", r"7\,250", r"$7,\!250$", "7\u2009250", "7\u202f250 km"),
        *(
            "7\xa0250",
            "7 250",
            "7'250",
            "7_250",
            "７，２５０",
            "٧٢٥٠",
            "7.25e3",
            "7.25E+3",
            "USD7250",
        ),
        *(r"7.25 \times 10^3", r"7.25\cdot10^{3}", "7.25 × 10³", "7.25*10**3", "7.25 thousand"),
        *(r"\$7,250.00.", "**7250**!", "_7250_", "7.250,00 €", "7\u200b250", "Rs.7250"),
    ],
    "-12": [
        *(
            "-12",
            "It fell to –12.",
            "−12 °C",
            "\u201112",
            "－１２",
            "结果为-12",
            "3减15是-12",
            "$-12",
        ),
        *("-$12", r"-\$12", "x=-12", "x = - 12", "(-12)", "**-12**", "minus 12", "零下12度"),
        *("about —12", "답은-12", r"-\frac{24}{2}", r"\frac{-24}{2}", "from -20 to -12"),
    ],
    "12": [
        *(
            "3-12",
            "3–12",
            "3 - 12",
            "5%-12%",
            "$5-$12",
            "5元-12元",
            "2026-03-12",
            "Row A-12",
            "- 12",
        ),
        *("the sum—12", "**Sum**—12", "12 m^2", "12 m²", "12㎡", r"12\text{ cm}^{3}", "12 s⁻¹"),
        *("12 t of CO2", "12 for x_1", "No.12", "so…12", "1,5,12", "(3,12)", r"12^\circ", "12%"),
        *("12.¹", "12 in v1.2.3", "12 since 4.0.1", "03/04/12", "4x12", "20 minus 12", "12千克"),
        "x=3，12",
    ],
    "0.75": ["3/4", "3 / 4", r"\frac{3}{4}", r"\dfrac34", "¾", "3⁄4", ".75", "0,75", "75e-2"],
    "2.5": ["2½", "2 1/2", r"2\frac{1}{2}", "2,5 kg", "2{,}5", "25 × 10⁻¹", "２．５"],
    "1024": ["2^10", "2^{10}", "2¹⁰"],
    "1250000": ["1,250,000", "12,50,000", "1.250.000", "1 250 000", "1.25 million", "125万"],
    "250": ["7\n250", "in 2026 250 came", "7, 250"],
}


@pytest.mark.parametrize(("value", "answer"), [(v, a) for v in READINGS for a in READINGS[v]])
def test_the_last_number_is_read_whole(value, answer):
    assert passes(checks.number(Decimal(value)), answer)


@pytest.mark.parametrize(
    "answer",
    [r"2\sqrt{3}", "√3", r"3\pi", "π/3", r"\frac{x}{3}", "3/0", "3^{0.5}", "1万3", "3e9999999999"],
)
def test_a_term_of_a_formula_is_not_the_answer(answer):
    assert not passes(checks.number(0, tolerance=100_000), answer)


@pytest.mark.parametrize("answer", ["−1,500", "–1\u202f500", "-1{,}500", "－１５００", "-1.5e3"])
def test_an_expected_number_is_read_the_same_way(answer):
    assert passes(checks.expected(-1500), answer) and passes(checks.one_of(["-1500"]), answer)
    assert not passes(checks.expected(1500), answer)


@given(
    st.integers(-(10**12), 10**12),
    st.sampled_from(["", ",", "{,}", r"\,", "\u2009", "\u202f", "'"]),
    st.sampled_from("-−–－"),
    st.sampled_from(["{}", "Step 2 gives {}.", "总计{}元", r"$\boxed{{{}}}$", "({}) m^2"]),
)
def test_a_number_is_itself_however_it_is_written_and_none_of_its_pieces(n, mark, minus, frame):
    answer = frame.format(f"{n:,}".replace(",", mark).replace("-", minus))
    for value in (n, -n, abs(n) % 1000, n // 1000):
        assert passes(checks.number(value), answer) == (value == n)


FINDERS = (checks.must_include, checks.includes_any, checks.contains, checks.contains_any)
FORBIDDERS = (checks.must_not_include, checks.not_contains)


def is_found(phrase, answer):
    [found] = {passes(check(phrase), answer) for check in FINDERS} | {
        not passes(check(phrase), answer) for check in FORBIDDERS
    }
    return found


@pytest.mark.parametrize(
    ("phrase", "there", "absent"),
    [
        (
            "14 days",
            ["114 days or 14 days", "7-14 days", "14\u202fdays"],
            ["214 days", "1.14 days"],
        ),
        (
            "5",
            ["5.", "5, 6", "$5", "+5", "A-5", "1,5,9", "5th"],
            ["2.5", "5,000", "-5", "1/5", "55"],
        ),
        ("$8", ["$8.00", "＄８"], ["$80", "$8.50", "$8,000", "-$8"]),
        ("2.5", ["2.50", "2.5 billion"], ["2.55", "12.5"]),
        ("9,300", [r"9{,}300"], ["19,300", "9,300,000"]),
        ("2026", ["01/03/2026", "2026-03-01"], ["20260"]),
        ("10.0", ["10.0.3.7"], ["110.0.3.7"]),
        ("B20", ["B20."], ["B200"]),
        ("102", ["102"], ["10²"]),
        ("VIP-7", ["VIP\u20117", "VIP–7", "ＶＩＰ－７", "V\u200bI\xadP-7"], ["VIP 7", "VIP-70"]),
        ("won't do", ["won’t\r\n  do", "wonʼt\tdo", "won´t\u3000do"], ["won'tdo"]),
        ("won’t\xa0do", ["won't do"], ["wont do"]),
        ('"café"', ["„cafe\u0301“", "«café»"], ['"cafe"']),
        ("30天退款", ["30 天\n退款"], ["130天退款"]),
        ("—", ["a—b"], ["a-b"]),
        ("\n", ["a\nb"], ["a b"]),
        ("$", ["-$5"], ["5"]),
    ],
)
def test_where_a_phrase_is_found(phrase, there, absent):
    assert [answer for answer in (*there, *absent) if is_found(phrase, answer)] == there


def test_the_start_and_the_whole_of_an_answer():
    start = checks.starts_with("It's 5")
    assert [passes(start, a) for a in ("\ufeff It’s\n5.", "It's 50", "So It's 5")] == [1, 0, 0]
    assert passes(checks.expected("Saint-Denis, 5 km"), "saint\u2011denis,\n5\u202fkm")
    assert [passes(checks.expected("a\nb"), answer) for answer in ("a\r\nb", "a b")] == [1, 0]
    assert not passes(checks.equals("a b"), "a\xa0b")


DISGUISES = {" ": " \n\xa0\u2009\u3000", "-": "-‐‑–—", "'": "'’ʼ", "a": "aａ", "7": "7７"}


@given(st.text("ab7 -'", max_size=12), st.randoms(use_true_random=False))
def test_no_disguise_hides_a_phrase(middle, random):
    phrase = f"a{middle}b"
    typed = [random.choice(DISGUISES.get(c, c)) + random.choice(["", "\u2060"]) for c in phrase]
    assert is_found(phrase, f"So: {''.join(typed)}.")


@given(st.integers(0, 3000), st.integers(0, 3000))
def test_a_figure_is_found_only_in_itself(wanted, given):
    for answer in (f"in {given:,} days", f"in {given}.5 or 1{wanted} or {given:,} days"):
        assert is_found(f"{wanted:,} days", answer) == (wanted == given)


@pytest.mark.parametrize(
    "unit",
    ["1", "1,", ",111", "1.", ".111", " 111", "1/", " ", "-", "1^", "\u0301\u0316", "²", "0"],
)
def test_a_long_answer_takes_linear_time(unit):
    answer = "1" + unit * (100_000 // len(unit)) + " then 42"
    started = time.process_time()
    assert passes(checks.number(42), answer) and passes(checks.must_include("42"), answer)
    assert not passes(checks.expected(42), answer)
    assert time.process_time() - started < 5
