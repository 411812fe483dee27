"""What the page calls segment values, and the addresses of its views."""

from collections import Counter
from urllib.parse import quote, urlencode

from evalbatch.analysis.report.trends import Place
from evalbatch.render.report.passages import one_line
from evalbatch.text.masking import Masker
from evalbatch.words import NO_VALUE

_LONGEST_VALUE = 120
_LONGEST_NAME = 300


class Labels:
    """Two values never get the same label, even if masking or cutting makes them alike."""

    def __init__(self, masker: Masker) -> None:
        self.masker = masker
        self._labels: dict[Place, str] = {}
        self._uses: Counter[tuple[str, str]] = Counter()

    def value(self, segment: str, value: str | None) -> str:
        place = Place(segment, value)
        if place not in self._labels:
            label = plain = NO_VALUE if value is None else one_line(self.masker.name(value), _LONGEST_VALUE) or '""'
            while self._uses[segment, label]:
                self._uses[segment, plain] += 1
                label = f"{plain} #{self._uses[segment, plain]}"
            self._labels[place] = label
            self._uses[segment, label] += 1
        return self._labels[place]

    def place(self, segment: str, value: str | None) -> str:
        return f"{segment} = {self.value(segment, value)}"

    def case(self, case_id: str) -> tuple[str, str]:
        """Its label, and the address of its failing rows."""
        label = self.name(case_id)
        return label, f"{self.address(None)}&search={quote(f'case = {label}', safe='')}"

    def name(self, name: str) -> str:
        """Of a row, a case or a file."""
        return one_line(self.masker.name(name), _LONGEST_NAME)

    def address(self, rule: str | None, place: Place | None = None, cause: int | None = None, variant: int = 0) -> str:
        """Of a list of failing rows. address.js reads it."""
        parts = {"rule": rule or "*"}
        if place:
            parts |= {"segment": place.segment, "value": self.value(*place)}
        if cause is not None:
            parts |= {"cause": f"{cause}.{variant}" if variant else str(cause)}
        return "#" + urlencode(parts, quote_via=quote, safe="*")
