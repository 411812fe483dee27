"""Puts what Polars says of an expression into plain words. No value is quoted, since it may be a reply."""

import re

from evalbatch.errors import first_line

_TYPES = {
    r"str(?:ing)?": "text",
    r"(?:dyn )?(?:[iu](?:nt)?\d+|int)": "a whole number",
    r"(?:dyn )?(?:f(?:loat)?\d+|float)|numeric type \(\w+\)|decimal.*": "a number",
    r"bool(?:ean)?": "true or false",
    r"list.*|array.*": "a list",
    r"struct.*": "an object",
    r"date.*": "a date",
}
_COMPLAINTS = {
    r"cannot compare '?(.+?)'? (?:with|to a) (.+?)(?: value .*)?$": "it compares {} with {}",
    r"arithmetic on dtypes (.+?) and (.+?) is not allowed": "it does arithmetic on {} and {}",
    r"expected `(.+?)`, got `(.+?)`": "it needs {} where the row has {}",
    r"conversion from `(.+?)` to `(.+?)` failed": "{} in the row cannot be converted to {}",
    r"^DATE_TRUNC": "it has no `date_trunc`; use `cast(x as date)`, `hour(x)` or `strftime(x, '%Y-%m')`",
    r"^unable to parse": "it has an operator or a form that Polars lacks",
}


def plain_complaint(error: BaseException) -> str:
    message = first_line(error)
    for pattern, template in _COMPLAINTS.items():
        if match := re.search(pattern, message):
            return template.format(*map(_plain_type, match.groups()))
    hint = re.search(r"Hint: (.*)", str(error))
    return re.split(r" in column | for \d+ out of ", message)[0] + (f"; {hint[1]}" if hint else "")


def _plain_type(name: str) -> str:
    return next((words for pattern, words in _TYPES.items() if re.fullmatch(pattern, name, re.IGNORECASE)), name)
