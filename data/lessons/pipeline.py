"""Writes a lesson's sections from templates, which stand in for a model, and corrects their Americanisms."""

import json
import re
import sys
from pathlib import Path

SECTIONS = ("starter", "activity", "review")
BRITISH = {"color": "colour", "center": "centre", "favorite": "favourite"}
# Noticed, but with no safe word to put in their place.
NEEDS_REWORDING = ("sidewalk",)


def correct(text: str) -> tuple[str, str]:
    corrected = re.sub(r"\w+", lambda word: BRITISH.get(word[0], word[0]), text)
    if any(term in corrected for term in NEEDS_REWORDING):
        return corrected, "failed"
    return corrected, "not_needed" if corrected == text else "corrected"


def main() -> None:
    case = json.load(sys.stdin)
    sections, corrections = [], []
    for name in SECTIONS:
        template = (Path(__file__).parent / "prompts" / f"{name}.txt").read_text("utf-8").strip()
        text, status = correct(template.format(**case))
        sections.append({"name": name, "text": text})
        corrections.append({"section": name, "status": status})
    json.dump({"reply": {"sections": sections}, "corrections": corrections}, sys.stdout)


if __name__ == "__main__":
    main()
