"""A plain, slow, row-by-row implementation of the documented rules, which shares no code with the package."""

import json
import re
import unicodedata

from icu4py.breakers import WordBreaker

MISSING = object()
SPACE = "\t\n\x0b\x0c\r \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"


class Blind(Exception):
    """The check could not look at its value."""


def parse(text):
    def refuse(name):
        raise ValueError(name)

    try:
        return json.loads(text, parse_constant=refuse)
    except ValueError:
        raise Blind from None


def at(value, steps):
    if not steps:
        return [value]
    step, *rest = steps
    if step == "*":
        return [found for item in value for found in at(item, rest)] if isinstance(value, list) and value else [MISSING]
    if isinstance(step, int):
        return at(value[step], rest) if isinstance(value, list) and -len(value) <= step < len(value) else [MISSING]
    return at(value[step], rest) if isinstance(value, dict) and step in value else [MISSING]


def steps_of(path):
    return [int(step) if re.fullmatch(r"-?\d+", step) else step for step in re.findall(r"[^.\[\]]+", path)]


def kind(value):
    return {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}.get(
        type(value), "number"
    )


def whole(text):
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def canonical(text, ignore_case):
    text = unicodedata.normalize("NFD", whole(text))
    return unicodedata.normalize("NFC", text.casefold() if ignore_case else text)


def equal(left, right, ignore_case):
    if kind(left) != kind(right):
        return False
    if isinstance(left, dict):
        return left.keys() == right.keys() and all(equal(left[key], right[key], ignore_case) for key in left)
    if isinstance(left, list):
        return len(left) == len(right) and all(equal(a, b, ignore_case) for a, b in zip(left, right, strict=True))
    return canonical(left, ignore_case) == canonical(right, ignore_case) if isinstance(left, str) else left == right


def unescaped(text):
    def read(part):
        return re.sub(r'(\\u[0-9a-f]{4}|\\["\\/bfnrt])+', lambda escapes: json.loads(f'"{escapes[0]}"'), part)

    if re.match(r'\s*(\{\s*"|\[\s*["{]|"([^"\\\n]|\\.)*"\s*$)', text):
        return read(text)
    holds_json = re.search(r'\{\s*"[^"\n]*"\s*:', text)
    return re.sub(r'"([^"\\\n]|\\.)*"?', lambda string: read(string[0]), text) if holds_json else text


def count_words(text):
    runs = re.findall(f"[^{SPACE}]+", text)
    pieces = [piece for run in runs if "日" in run or "本" in run for piece in WordBreaker(run.replace("-", ""), "und")]
    return sum("日" not in run and "本" not in run for run in runs) + sum(piece[0].isalnum() for piece in pieces)


def occurs(phrase, text, rule):
    def plain(each):
        each = canonical(each, not rule.get("case_sensitive"))
        return re.sub(f"[{SPACE}]+", " ", each.translate(str.maketrans("‘’“”", "''\"\"")))

    def is_word(character):
        if character in "日本語" or phrase == "日本語":
            return False
        return character == "_" or unicodedata.category(character)[0] in "LM" or character.isdecimal()

    phrase, text = plain(phrase), f" {plain(unescaped(text))} "
    starts = (start for start in range(1, len(text) - len(phrase)) if text.startswith(phrase, start))
    return any(
        not rule.get("whole_word") or not (is_word(text[start - 1]) or is_word(text[start + len(phrase)]))
        for start in starts
    )


def holds_for(rule, value, option):
    name = rule["check"]
    wanted_kind = {
        "range": "number",
        "length": "array" if rule.get("unit") == "items" else "string",
        "contains": "string",
        "forbids": "string",
    }
    if value is MISSING or kind(value) != wanted_kind.get(name, kind(value)):
        raise Blind
    if name == "json":
        return rule.get("type", kind(value)) == kind(value)
    if name in ("equals", "one_of"):
        choices = [option("value")] if name == "equals" else option("values")
        if kind(value) not in map(kind, choices) and None not in choices:
            raise Blind
        return any(equal(value, choice, rule.get("ignore_case")) for choice in choices)
    if name in ("contains", "forbids"):
        found = [occurs(phrase, value, rule) for phrase in option("phrases")]
        return not any(found) if name == "forbids" else any(found) if rule.get("mode") == "any" else all(found)
    if name == "length":
        value = count_words(value) if rule.get("unit") == "words" else len(value)
    if rule.get("integer") and value != value // 1 and abs(value) != float("inf"):
        return False
    return ("min" not in rule or value >= option("min")) and ("max" not in rule or value <= option("max"))


def holds(rule, row, field=None):
    field = rule.get("field", field)
    if rule["check"] == "not":
        return not holds(rule["of"], row, field)
    if rule["check"] in ("all", "any"):
        results = []
        for part in rule["of"]:
            try:
                results.append(holds(part, row, field))
            except Blind:
                results.append(None)
        if rule["check"] == "any" and True in results:
            return True
        if None in results:
            raise Blind
        return all(results)

    def option(name):
        if isinstance(rule[name], dict) and list(rule[name]) == ["column"]:
            if (value := row.get(rule[name]["column"])) is None:
                raise Blind
            return value
        return rule[name]

    if row["reply"] is None:
        raise Blind
    needs_json = field or rule["check"] in ("json", "range")
    values = at(parse(row["reply"]), steps_of(field or "")) if needs_json else [row["reply"]]
    return all([holds_for(rule, value, option) for value in values])  # noqa: C419 (a later element may be blind)


def verdict(rule, row):
    try:
        return holds(rule, row)
    except Blind:
        return False
