import polars as pl
import pytest

from evalbatch.text.answers import answers
from evalbatch.text.numbers import numbers_in
from tests.helpers import verdicts

ANSWERS = {
    "fractions": {
        "5/8": "0.625", "1 3/4 hours": "1.75", "2½ cups": "2.5", "¾": "0.75", r"-\dfrac{1}{3}": "-1/3",
        r"\frac12": "0.5", r"3\frac{1}{2}": "3.5", "so 5 / 8.": "0.625", "$5/day": "5", "1/0": None,
        r"\frac{\pi}{2}": None, "x/2": None, r"\frac{\sqrt{3}}{2}": None, r"\frac{-3}{4}": "-0.75", "-1 1/2": "-1.5",
        r"\frac{1,000}{8}": "125", "π/4": None,
    },
    "powers": {
        "48 cm^2": "48", "48 cm²": "48", "9.8 m/s^{-2}": "9.8", "2^10": "1024", "10⁻³": "0.001", "2**3": "8",
        "6.02 × 10²³": "602" + "0" * 21, "3 x 10^8 m/s": "300000000", "1.5E-3": "0.0015", r"90^\circ": "90",
        r"90^{\circ}": "90", r"2\sqrt{3}": None, "√2": None, "sqrt(2)": None, r"4\pi": None, "2^n": None,
        "5 g of H2O": "5", "7 for x_1": "7", "9^999999": None, r"\sqrt[3]{8}": None, "12 m2": "12", "_5_": "5",
    },
    "grouping": {
        "1,234,567.5": "1234567.5", "1.234.567,5": "1234567.5", "1 234,5 €": "1234.5", "1'234.50": "1234.5",
        "12,34,567": "1234567", "3,5 kg": "3.5", "0,125": "0.125", "1.200": "1.2", r"1\,000": "1000",
        "in 2020 500 came": "500", "1,2,5": "5", "१२३": "123", "۱۲٫۵": "12.5", "１，２００円": "1200",
        "1\u200b2": "12", "3万5千": "35000", "1億2000万円": "120000000", "5千克": "5", "1.5 million": "1500000",
        "$2M": "2000000", "300K": "300", "5k": "5000", "5 km": "5", "USD50": "50", "v1.2.3": None, "12:30": None,
        "on 2026-03-02": None, "2 млн": "2000000", "3만 원": "30000", "5 millionaires": "5", "1_000": "1000",
    },
    "signs": {
        "答案是-5": "-5", "3-5": "5", "10%-15%": "15", "Ту-154": "154", "$-5": "-5", "-$5": "-5", "**-5**": "-5",
        "x=-5": "-5", "negative 5": "-5", "－５": "-5", "３－５": "5", "wait...5": "5", "-.5": "-0.5", "3~5": "5",
        "100~200": "200", "-0": "0",
    },
    "stated": {
        r"\boxed{36} in 3 days": "36", r"\boxed{1}, no: \boxed{2} of 3": "2", r"\boxed{x = 4} of 5": "4",
        r"\boxed{C} of 4": None, r"\boxed{3, 5}": None, r"\boxed{2x+1}": None, r"\boxed{\$1,200}": "1200",
        r"\boxed{36 \text{ in 3 days}}": "36", r"\boxed{\textbf{(B) } 12}": "12", r"\boxed{\sqrt{3} + 2}": None,
        "<answer>7</answer> of 9": "7", "<answer>For 3 days it is 36.</answer> 2": "36",
        "In <answer> tags, 1 time: <answer>\n8\n</answer> 2": "8", "3 + 4\n#### 7\nIn 2 steps.": "7",
        "#### 1. Add\nIt is 9.": "9", "#### 18 dollars\nIn 2 steps.": "18",
        "#### 2 Steps\nIt is 9.": "9", "**Answer:** 14 apples in 2 bags": "14",
        "The answer is **14**, not 12.": "14", "The answer is not 12 but 14.": "14", "The answer is 12 or 14.": None,
        "The answer is 14. A common wrong answer is 12.": "14", "The answer is 12. No, the answer is 14 (2 x 7).": "14",
        "Answer: 3 bags * 4 = 12 in 2 days": "12", "Answer: She has 16 and eats 3, so 13.": "13",
        "Answer:\n1. Take 5.\n2. Double it to 10.": "10", "Final answer:\n$$\n42\n$$\nin 3 steps": "42",
        "Die Antwort ist 3,5. Nicht 4.": "3.5", "La respuesta es 8, en 2 pasos": "8", "答案是12，共3步": "12",
        "정답은 7입니다. 3단계": "7", "Ответ: 9 за 2 дня": "9", r"The answer is 2\pi.": None,
        '{"answer": "18", "steps": 3}': "18", r"The answer is \(-4\) for 2": "-4", "The answer is [42].": "42",
    },
    "parts of something else": {
        r"\boxed{5!}": None, "It is 5!": "5", r"\boxed{4i}": None, r"\boxed{2x}": None, r"\boxed{x+2}": None,
        r"\boxed{x < 5}": None, r"\boxed{\pm 3}": None, r"\boxed{\sin 30}": None, r"\boxed{- 5}": None,
        r"\boxed{+5}": "5", r"\boxed{5 min}": "5", r"\boxed{5e-3}": "0.005", r"\boxed{5\text{ in}}": "5",
        "10 ± 2": None, "It is minus 5": None, "三分之2": None, "5′11″": None,
    },
    "marks before a stated answer": {
        "## Final Answer\n**$18** in 7 days": "18", "✅ **Answer:** 72 in 2": "72", "The answer is:\n> 72 in 2": "72",
        "The answer's 72, from 2": "72", "Final answer - 72 (2 days)": "72", "The answer is <b>72</b> in 2": "72",
        "The answer is around US$72 in 2": "72", r"Answer: $\displaystyle \frac{3}{4}$ of 8": "0.75",
        "## Answer\nShe has 3, then 5.": "5",
    },
    "whole amounts": {
        "It is ‑5": "-5", "80K users": "80000", "The answer is 412M people.": "412000000", "$1.4T": "14" + "0" * 11,
        "10‑12": "12", "12.500 €": "12500", "12.500": "12.5", "12.50 €": "12.5", "0.125 €": "0.125",
        "1,200 EUR": "1200", "2,5 Mio. Euro": "2500000", "$3 bn": "3000000000", "$5m": "5000000", "5m": "5",
        "1만 2천": "12000", "10<sup>3</sup>": None, "答えは3分の2です": None, "5'11\"": None, "'11'": "11",
        "2 hours 30 minutes": None,
    },
    "asides": {
        "It is B) 42, not 40.": "42", "It is **not** 5": None, "7 cases of COVID-19": "7",
        r"The answer is 7, in a \boxed{}": "7", "**The answer** is 8. It took 2 steps.": "8",
    },
    "labels": {
        "88 keys [2][3]": "88", "88 keys【4†source】": "88", "88, see https://a.test/2": "88", "[42]": "42",
        "1. Take 5\n2. Stop": "5", "42. That is all.": "42", "none": None, "": None,
    },
}  # fmt: skip


@pytest.mark.parametrize("kind", ANSWERS)
def test_the_answer(kind):
    texts = list(ANSWERS[kind])
    found = answers(pl.Series(texts))
    assert dict(zip(texts, found["value"], strict=True)) == ANSWERS[kind]
    for text, (start, written, _) in zip(texts, found.rows(), strict=True):
        assert written is None or text[start:].startswith(written)


def test_every_number_with_its_place_and_values():
    found = numbers_in(pl.Series(["é 1,200 or 3-4.50", None, "none", "at 12:30"]))
    assert found.select("row", "start", "written", "values").rows() == [
        (0, 2, "1,200", ["1200", "1.2"]),
        (0, 11, "3", ["3"]),
        (0, 13, "4.50", ["4.5"]),
        (3, 3, "12:30", []),
    ]
    assert numbers_in(pl.Series([], dtype=pl.String)).is_empty()


def test_a_fraction_may_be_expected():
    assert verdicts({"check": "number", "value": "1/3"}, ["2/6", "0.33", "3"]) == [True, False, False]
    assert verdicts({"check": "number", "value": 1 / 3}, ["1/3"]) == [True]


def test_what_cannot_be_read_fails_under_not_too():
    assert verdicts({"check": "not", "of": {"check": "number", "value": 2}}, ["√2", "3"]) == [False, True]


def test_a_long_list_of_numbers_is_not_copied_for_each():
    assert numbers_in(pl.Series(["4111 " * 20_000]))["values"].to_list() == [["4111"]] * 20_000
