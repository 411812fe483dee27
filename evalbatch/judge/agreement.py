"""How well a judge agrees with the people's labels, and whether that is well enough."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations

from evalbatch.analysis.statistics.rates import cohen_kappa
from evalbatch.judge.labels import Sheet

MIN_ITEMS = 100
MIN_AGREEMENT = Fraction(8, 10)
MIN_KAPPA = 0.6  # what 80 of 100 means when the labels are half yes and half no
MIN_OF_EACH_ANSWER = 10
MIN_MATCH_OF_EACH_ANSWER = Fraction(6, 10)

WORDS = {True: "yes", False: "no", None: "unclear"}

Answers = Sequence[bool]  # of one person or the judge, for each item


@dataclass(frozen=True)
class Agreement:
    """Averaged over pairs of those who answered."""

    share: Fraction
    kappa: float | None  # undefined if both of a pair always gave the one same answer

    @classmethod
    def of(cls, pairs: Iterable[tuple[Answers, Answers]]) -> "Agreement":
        by_pair = [list(zip(first, second, strict=True)) for first, second in pairs]
        matches = [first == second for answers in by_pair for first, second in answers]
        kappas = [kappa for kappa in map(cohen_kappa, by_pair) if kappa is not None]
        mean_kappa = sum(kappas) / len(kappas) if len(kappas) == len(by_pair) else None
        return cls(Fraction(sum(matches), len(matches)), mean_kappa)


def _by_person(sheet: Sheet) -> list[Answers]:
    return list(zip(*(row.answers for row in sheet.rows), strict=True))


def with_the_people(sheet: Sheet, verdicts: Answers) -> Agreement:
    return Agreement.of((answers, verdicts) for answers in _by_person(sheet))


def among_the_people(sheet: Sheet) -> Agreement | None:
    return Agreement.of(combinations(_by_person(sheet), 2)) if len(sheet.people) > 1 else None


def confusion(sheet: Sheet, verdicts: Answers) -> dict[str, dict[str, int]]:
    """By label and then by verdict. Each item counts once for each person."""
    counts = Counter(pair for answers in _by_person(sheet) for pair in zip(answers, verdicts, strict=True))
    both = (True, False)
    return {WORDS[label]: {WORDS[verdict]: counts[label, verdict] for verdict in both} for label in both}


def shortfalls(sheet: Sheet, verdicts: Answers) -> list[str]:
    found = []
    items = len({tuple(row.item.values()) for row in sheet.rows})
    if items < MIN_ITEMS:
        found.append(f"{items} items with different texts are labelled, and at least {MIN_ITEMS} must be")

    agreement = with_the_people(sheet, verdicts)
    if agreement.share < MIN_AGREEMENT:
        found.append(f"agreement is {float(agreement.share):.1%}, and must reach {float(MIN_AGREEMENT):.0%}")
    if agreement.kappa is None:
        found.append(f"kappa is undefined, and must reach {MIN_KAPPA}")
    elif (kappa := round(agreement.kappa, 9)) < MIN_KAPPA:  # rounded, since an exact 0.6 may come out a hair lower
        shown = min(round(kappa, 2), MIN_KAPPA - 0.01)  # a near miss must not read as the limit
        found.append(f"kappa is {shown:.2f}, and must reach {MIN_KAPPA}")

    for answer, by_verdict in confusion(sheet, verdicts).items():
        given = sum(by_verdict.values())
        if (each := given / len(sheet.people)) < MIN_OF_EACH_ANSWER:
            found.append(f"the people said {answer} on {each:.3g} items, and must on at least {MIN_OF_EACH_ANSWER}")
        elif (matched := Fraction(by_verdict[answer], given)) < MIN_MATCH_OF_EACH_ANSWER:
            found.append(
                f"the judge matches {float(matched):.1%} of the people's {answer} answers, and must match"
                f" {float(MIN_MATCH_OF_EACH_ANSWER):.0%}"
            )
    return found
