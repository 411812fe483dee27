"""Text as models really write it, in many languages. Every reply here is invented."""
# ruff: noqa: E501 (wide characters count double)

import json

import polars as pl
import pytest

import evalbatch
from evalbatch.text.counting import count_sentences
from evalbatch.text.personal import personal_spans
from tests.helpers import one_rule, reasons, run_records, verdicts

T, F = True, False
PHRASES = [
    # The phrase, whether as a whole word, and texts with whether it occurs in them.
    ("refund", F, {"re\u00adfund": T, "re\u2060fund": T, "**re**fund": T, "ｒｅｆｕｎｄ": T, "𝐫𝐞𝐟𝐮𝐧𝐝": T, "re fund": F}),
    ("money-back", F, {"money‐back": T, "money–back": T, "**money**-back": T, r"money\-back": T, "moneyback": F}),
    ("money‑back", F, {"money-back": T}),
    ("full refund", F, {"a **full** refund": T, "_full_ `refund`": T, "full\u202f\nrefund": T, "full_refund": F}),
    ("has been", F, {r'["has\tbeen"]': T, r'{"has\u0020been": 1}': T, r'{"a": "has\\nbeen"}': F, r"has\nbeen": F}),
    ("has been", F, {'Here:\n```json\n{"a": "has\\nbeen"}\n```': T, r'{"a": "has\nbeen cut': T}),
    ("has been", F, {"<b>has</b> been": T, "has<br/>been": T, "has&nbsp;been": T, "has [been](/a)": T, "[has](/a_(b)) been": T,
                     "[has][a] been": T, "> has\n> been": T, "has\\\nbeen": T, "has (not) been": F, "has &lt;b&gt; been": F}),
    ("refund", F, {'re<i class="a">fund</i>': T, "re&shy;fund": T, "&#x72;efund": T, "re[fund](/a)": T, "[re](/a)fund": T,
                   "re<!-- a -->fund": T, "<li>re</li><li>fund</li>": F}),
    ("can't", T, {"can&#39;t": T, "can&rsquo;t": T}),
    ("退款", F, {"[退](/a)款": T, "<b>退</b>款": T}),
    ("<b>", F, {"a <b>b</b>": T}),
    ("301", F, {"30[1][2]": F}),
    ("wait...", F, {"wait…": T}),
    ("nice", F, {r'{"a": "on\nice"}': F, r'C:\nice {"a": "\n"}': T}),
    ('"ok": true', F, {'{"ok": true, "a": "\\n"}': T}),
    ("**", F, {"a **b**": T, "这是**重点**内容": T, "a b": F}),
    ("\u200b", F, {"a\u200bb": T, "ab": F}),
    ("–", F, {"a – b": T, "a - b": F}),
    ("23", F, {"2*3": F, "２３": T}),
    ("free", T, {"__free__": T, "~~free~~": T, "is_free": F, "free_tier": F, "free\u00addom": F, "_freedom_": F}),
    ("Acme", T, {"我用Acme。": T, "ใช้Acmeได้": T, "Acme를": T, "Acmeé": F, "Acme™": T, "✔️Acme": T}),
    ("退款", T, {"A退款B": T, "可**退**款": T, "退货": F}),
    ("환불", T, {"환불을 해": T}),
    ("คืนเงิน", T, {"เราจะคืนเงินให้": T}),
    ("कम", T, {"यह कम है।": T, "कमी": F}),
]  # fmt: skip


@pytest.mark.parametrize(("phrase", "whole_word", "occurs"), PHRASES)
def test_a_phrase_occurs_alike_on_every_route(phrase, whole_word, occurs):
    texts, many = list(occurs), [*(f"zz{number}" for number in range(30)), phrase]
    for phrases in ([phrase], many, {"column": "given"}):
        rule, given = {"phrases": phrases, "whole_word": whole_word}, [[phrase]] * len(texts)
        assert verdicts({"check": "contains", "mode": "any", **rule}, texts, given=given) == list(occurs.values())
        assert verdicts({"check": "forbids", **rule}, texts, given=given) == [not each for each in occurs.values()]


@pytest.mark.parametrize("marked", ["has <b>been", "has&nbsp;been", "has](https://a.test) been"])
def test_a_phrase_is_placed_with_the_markup_inside_it(marked):
    run = run_records(one_rule({"check": "forbids", "phrases": ["has been"]}), [{"reply": f"It [{marked} sent"}])
    assert run.sql("select start, length from failure_details").rows() == [(4, len(marked))]


TABLE = [
    (
        {"check": "list", "min": 2, "max": 2},
        {"・茶\n・米": T, "● a\n  ◦ b": T, "1、茶\n2、米": T, "１．茶\n２．米": T, "① a\n② b": T, "**1. A**\n**2. B**": T,
         "١. أ\n٢. ب": T, "a • b • c": F, "```\n• a\n• b\n```": F, "1、2、3\n4、5": F, "Do:\n•a\n•b": T,
         "-\u00a0a\n‑ b": T, "1.\u202fa\n2.\u202fb": T},
    ),
    (
        {"check": "citations", "sources": 3},
        {"a［２］": T, "a【2†source】": T, "a【4:2†source】": T, "a【4:3†source】": F, "a [Doc 3]": T, "a [doc4] [1]": F,
         "a (Source 2)": T, "a [1] (Source 9)": F, "a [Sources 1 and 2]": T, "a [1] [Source 1, Source 7]": F,
         r"a \[2\]": T, "a [[2]]": T, "a [cite: 1, 2]": T, "a【1，4】": F, "【注意】a": F, "a [1] [Step 9]": T,
         "a [1] (Source 1, Source 9)": F, "a (Sources 1 and 2)": T, "a [1] [Source 9: Title]": F, "a [1‑3]": T,
         "a [Sources 1, 2, and 3]": T, "a [1] [**9**]": F, "a [1] [Doc 9, page 2]": F, "a [1] (context 9 tokens)": T,
         "a [S1, S3]": T, "a [1] [S9]": F, "a [S3](https://a.test)": F},
    ),
    ({"check": "citations", "sources": ["doc-1"]}, {"[doc-1]": T, "[doc-2]": F, "【doc-1】": T}),
    (
        {"check": "xml", "tags": ["a"]},
        {"`<a>4</a>`": F, "```xml\n<a>4</a>\n```": T, "```\n<a>\n```\n<a>4</a>": T, "<a>`</a>` is it</a>": T,
         "<a>\n```\nx\n```\n</a>": T},
    ),
    (
        {"check": "links", "min": 0, "domains": ["a.test"]},
        {"见https://a.test获取": T, "https://a.test和https://b.test": F, "https://a.test！": T, "https://a.test’s": T,
         "https://a.test—https://b.test": F, "https://a.test中.b.test": F},
    ),
    (
        {"check": "similarity", "value": "-1,200.5 kg", "metric": "token_f1", "min": 1},
        {"-1200.5 KG": T, "1,200.5 kg": F, "_−1200.5_ kg.": T, "-１２００.５ kg": T, "-5.1200 kg": F},
    ),
    ({"check": "similarity", "value": ["kitten", "puppy"], "min": 0.8}, {"mitten": T, "poppy": T, "calf": F}),
    (
        {"check": "spelling", "variety": "american"},
        {"We travelled.": F, "A grey theatre": F, "A dialogue": T, "col\u00adour": F, r'{"a": "x\ncolour"}': F},
    ),
    (
        {"check": "language", "value": "en"},
        {"YOUR ORDER HAS BEEN SHIPPED": T, "IHRE BESTELLUNG WURDE VERSANDT": F, "```\nreturn the sum\n```": F,
         "The word 谢谢 means thank you.": T, '{"answer": "Votre commande est partie ce matin."}': F,
         "Voir https://a.test/how-to-return-the-order pour les détails.": F},
    ),
    ({"check": "language", "value": "ja"}, {"Google Chrome で Microsoft Teams を開いてください。": T, "请打开浏览器并登录账户。": F}),
    ({"check": "language", "value": "ru"}, {"Откройте Google Chrome и войдите в Microsoft Teams.": T}),
    ({"check": "pii", "regions": ["cn", "IN"]}, {"电话13812345678。": F, "Call 98765 43210": F, "Order 1234": T}),
    ({"check": "regex", "pattern": r"\b\d{5}\b", "max": 0}, {"कोड 12345": F, "कोड12345": T, "123456 é": T}),
    ({"check": "regex", "pattern": r"a\\b"}, {"a\\b": T, "a\\": F}),
]  # fmt: skip


@pytest.mark.parametrize(("rule", "expected"), TABLE, ids=[rule["check"] for rule, _ in TABLE])
def test_verdicts(rule, expected):
    assert dict(zip(expected, verdicts(rule, list(expected)), strict=True)) == expected


def test_the_best_of_each_rows_references():
    rule = {"check": "similarity", "value": {"column": "given"}, "min": 0.7}
    records = [{"reply": "abcx", "given": given} for given in (["z", "abcd"], "abcx", [], "[a] bcx", 7)]
    scores = run_records(one_rule(rule), records).sql("select rule_r, round(score_r, 2) from results")
    assert scores.rows() == [(T, 0.75), (T, 1), (F, 0), (F, 0.57), (F, 0)]


def test_sentences():
    counts = {
        "### 1. Setup\nInstall it. Run it.": 2, "**1.** Boil it.\n**2.** Stir it.": 2, "Bring:\n- tea\n- milk": 2,
        "Dear Sam,\n\nIt came. Thanks!": 2, "On Sept. 3 at 5 p.m. we met Dr. Lee.": 1, "The U.S. Army is big.": 1,
        '"Go!" he said. "Now. Please."': 3, "Das ist z. B. am 3. Mai bzw. später. Gut.": 2, "Это т. е. так. Да.": 2,
        "all lower. it is. yes.": 3, "यह है। वह है।": 2, "「はい。」と言った。次です。": 2, "Wait... what?": 1,
        "Do: 1. Boil it. 2. Stir it.": 2, "A. Tea\nB. Milk": 2, "See Vol. 2 on .NET today.": 1,
        "Ids:\n\n- a\n- b\n\nWhich one?": 3, "1. **Tea**:\n\n   Boil it.\n\n2. **Milk**: Add it.": 2,
        "Call `a. B` now.": 1, "J. K. Rowling wrote it. So did I. You too.": 3, "<p>One.</p><p>Two.</p>": 2,
        "Bring pens, etc. Then go.": 2, "See No. 5 at a.com today.": 1, "It wraps\nhere.": 1, "": 0, "---": 0,
        "La Sra. Díaz llegó. ¿Vienes?": 2, "I said no. It is late.": 2, "I like it. iPhones sell.": 2,
    }  # fmt: skip
    assert dict(zip(counts, count_sentences(pl.Series(list(counts))), strict=True)) == counts


def test_words():
    counts = {"我喜欢苹果。": 3, "Wi-Fi を使う": 3, "ฉันรักคุณ": 3, "안녕 하세요": 2, "a\u3000b\u00a0c": 3, "यह कम है": 3}
    exactly = {"check": "length", "unit": "words", "min": {"column": "n"}, "max": {"column": "n"}}
    assert all(verdicts(exactly, list(counts), n=list(counts.values())))


KEY = "aB3d" * 10
PERSONAL = {
    "Ask ann@a.test or o'neil@b.test.": ["ann@a.test", "o'neil@b.test"],
    "邮箱是mei＠a.test谢谢": ["mei＠a.test"],
    r'{"a": "x\nann\u0040a.test\n\ud83d\ude00+44 20 7946 0958"}': [r"ann\u0040a.test", "+44 20 7946 0958"],
    json.dumps({"a": json.dumps({"b": "\n4111 1111 1111 1111\n"})}): ["4111 1111 1111 1111"],
    "\u200b4111\u200b1111\u200b1111\u200b1111\u200b": ["4111\u200b1111\u200b1111\u200b1111"],
    "٤١١١ ١١١١ ١١١١ ١١١١ and 3782 822463 10005": ["٤١١١ ١١١١ ١١١١ ١١١١", "3782 822463 10005"],
    "de89 3704 0044 0532 0130 00 bitte": ["de89 3704 0044 0532 0130 00"],
    "+33 612 345 678, _202-555-0143_, (02)9876 5432": ["+33 612 345 678", "202-555-0143", "(02)9876 5432"],
    f"gsk_{KEY}, xai-{KEY} and sk-ant-api03-{KEY}.": [f"gsk_{KEY}", f"xai-{KEY}", f"sk-ant-api03-{KEY}"],
    "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY----- ok": [
        "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----"
    ],
    "Your card is 4111 1111 1111 **1111**.": ["4111 1111 1111 **1111"],
    "Call +44 <b>20 7946</b> 0958": ["+44 <b>20 7946</b> 0958"],
    "IBAN GB82 `WEST` 1234 5698 7654 32": ["GB82 `WEST` 1234 5698 7654 32"],
    "Write to **ann**@a.test or bo@<em>b.test</em>": ["ann**@a.test", "bo@<em>b.test"],
    "&#97;nn&#64;a.test &amp; more": ["&#97;nn&#64;a.test"],
    "4111&nbsp;1111&nbsp;1111&nbsp;1111": ["4111&nbsp;1111&nbsp;1111&nbsp;1111"],
    "ann\\_lee@a\\.test": ["ann\\_lee@a\\.test"],
    '<a href="mailto:ann@a.test">Ann</a>': ["ann@a.test"],
    "a***@a.test, 4111 **** **** 1111, 4111*1111*1111*1111": [],
    "<td>4111</td><td>1111</td><td>1111</td><td>1111</td>": [],
    "ann@a.test:hunter2": ["ann@a.test"],
    "ssh root@a.test, scp x me@a.test:/tmp, ssh://me@a.test/x, react@18.2.0": [],
    "20260302101538 and 1772400000005 at 2026-03-02 10:15:30 +0100": [],
    "00000000-0123-4567-8901-234567890123 at +12500000, +48.858370, +2.294481": [],
    "npm_config_registry_url_for_all and hf_hub_download_with_retry_v2 and sk_buff_head_init_function": [],
}


@pytest.mark.parametrize("text", PERSONAL)
def test_all_personal_data_is_found_where_it_is_written(text):
    assert [text[start:end] for start, end, _ in personal_spans(text)] == PERSONAL[text]
    assert verdicts({"check": "pii"}, [text]) == [not PERSONAL[text]]


def test_an_unknown_region_is_refused():
    with pytest.raises(evalbatch.SuiteError, match="'UK' is not"):
        verdicts({"check": "pii", "regions": ["UK"]}, ["a"])


@pytest.mark.parametrize(
    ("rule", "reply", "found", "marked"),
    [
        ({"check": "forbids", "phrases": ["cat"], "whole_word": T}, "É category, CAT", "cat", "CAT"),
        ({"check": "forbids", "phrases": ["has been"]}, r'{"é": "it has\nbeen"}', "has been", r"has\nbeen"),
        ({"check": "forbids", "phrases": ["strasse"]}, "ß Stra\u00adße 1", "strasse", "Stra\u00adße"),
        ({"check": "forbids", "phrases": ["b"], "field": "a"}, '{"a": "ab"}', "b", None),
        ({"check": "regex", "pattern": r"\b\d{5}\b", "max": 0}, "कोड 123456 12345", "12345", "12345"),
        ({"check": "links", "min": 0, "domains": ["a.test"]}, "é https://b.test.", "https://b.test", "https://b.test"),
        ({"check": "citations", "sources": 2}, "é `[7]` [1] [2, 7]", "7", "[2, 7]"),
        ({"check": "spelling", "variety": "british"}, "é `color` Color", "color", "Color"),
        ({"check": "number", "value": 1}, r"é \boxed{1,200} of 3", "1200", "1,200"),
        ({"check": "pii"}, "é ann@a.test.", None, "ann@a.test"),
    ],
)
def test_a_failure_has_its_place(rule, reply, found, marked):
    run = run_records(one_rule(rule), [{"reply": reply}])
    got, start, length = run.sql("select found, start, length from failure_details").row(0)
    assert got == found
    assert reply[start : start + length] == marked if marked else (start, length) == (1, 1)


def test_why_the_document_in_a_reply_is_not_json():
    why = {
        '{"a": 1,}': "trailing comma",
        "{'a': 1}": "single quotes",
        "{a: 1}": "not in double quotes",
        '{"a": 1 // one\n}': "a comment",
        '{"a": True}': "True, False or None",
        '{"a": NaN}': "NaN",
        '{"a": "x\ny"}': "line break",
        '{"a": "\\$5"}': "backslash",
        '{"a": "say "hi""}': "quote inside a string",
        '{"a": 1 "b": 2}': "a comma",
        '{"a": [1, ...]}': "ellipsis",
        '{"a": {"b": 1}, "c": "d': "cut off",
    }
    for wrapping in ("Here [1]:\n```json\n%s\n```\nSee [2].", "```json\n%s\n```", "Here: %s"):
        found = reasons({"check": "json", "prepare": ["extract_json"]}, [wrapping % text for text in why])
        assert [reason for reason, words in zip(found, why.values(), strict=True) if words not in reason] == []
    assert reasons({"check": "json"}, ['{"a": 1} Done.']) == ["reply is not JSON: text follows it"]


def test_an_answer_in_words_is_not_replaced_by_other_digits():
    replies = ["The answer is twelve, from 3 boxes.", "The answer is three (3).", "The answer is one of these: 3"]
    assert verdicts({"check": "number", "value": 3}, replies) == [False, True, True]


def test_a_stretched_arabic_word_is_still_forbidden():
    assert verdicts({"check": "forbids", "phrases": ["مضمون"]}, ["هذا مضـــمون", "هذا"]) == [False, True]
