"""Write a seeded benchmark log as OUT.jsonl and OUT.parquet.

    make_logs.py shop 2000000 OUT     short JSON replies, about a quarter of them faulty
    make_logs.py prose 200000 OUT     invented answers in Markdown, 1.2 kB on average, each made unique

The shop log draws on a pool of 200,000 replies, so that writing it takes seconds.
Real replies do not repeat: caching by reply text is not a speed-up.
"""

import json
import random
import sys

import polars as pl

LABELS = ["billing", "delivery", "other", "unknown"]
WORDS = (
    "we are checking your order parcel sorry for the delay thanks for waiting our team will "
    "look into the charge today café München it should arrive soon please keep the receipt"
).split()
POOL = 200_000
SUBJECTS = ["The library", "Our garden", "A good teacher", "This recipe", "The night train", "Each volunteer", "It"]
VERBS = ["needs", "offers", "depends on", "brings together", "rarely lacks", "makes room for", "is known for"]
OBJECTS = ["a little patience", "about 12 hours of work", "fresh ideas", "people of all ages", "a clear plan", "water"]
ENDINGS = [
    "when the weather turns cold", "as most visitors soon notice", "although opinions differ", "in the long run",
    "and that is easy to forget", "before the season begins", "with very little effort", "for a simple reason",
]  # fmt: skip
# Each with the share of answers that have it. The shares are near those of GPT-4's answers to IFEval.
ODDITIES = [
    (0.65, "That's why it isn't hard."), (0.32, 'People call it "the long way".'), (0.15, "It is *very* simple."),
    (0.14, "**Keep this in mind:** start early."), (0.12, "Write to [your name] at [address]."),
    (0.10, "<<A Short Title>>"), (0.06, "Wait.  Then go on."), (0.03, "It’s the café’s “best” idea – by far."),
    (0.01, "Run `make_plan` first."), (0.01, "Bread & butter | tea."), (0.01, "Have fun 🎉❤️"),
    (0.01, "Nothing is Guaranteed."),
]  # fmt: skip
OTHER_SCRIPTS = [
    "पुस्तकालय में हर उम्र के लोग आते हैं और थोड़ा इंतज़ार करते हैं।",
    "நூலகம் எல்லா வயதினருக்கும் காலையில் திறந்து இருக்கும்.",
    "Ночной поезд приходит рано, и это легко забыть зимой.",
]


def shop_reply(rng: random.Random, want: str) -> str:
    said = " ".join(rng.choices(WORDS, k=rng.randint(5, 21))).capitalize() + "."
    said = rng.choices([said, "Good news, a Refund has been sent.", f'You wrote "ok"\n{said}'], [96, 2, 2])[0]
    fields = [
        ("label", want if rng.random() < 0.9 else rng.choice(LABELS)),
        ("urgency", rng.randint(1, 3) if rng.random() < 0.95 else rng.choice([0, 7, "2", 2.5, None, True, 2.0])),
        ("reply", said),
    ]
    if rng.random() < 0.1:
        fields.append(("meta", {"tags": rng.sample(WORDS, 2), "confidence": round(rng.random(), 2)}))
    if rng.random() < 0.1:
        rng.shuffle(fields)
    text = json.dumps(dict(fields), ensure_ascii=rng.random() < 0.5, indent=rng.choice([None, None, 2]))
    faults = [f"Sure! {said}", text[: rng.randint(5, len(text) - 2)], f"```json\n{text}\n```", text[:-1] + ",}"]
    return rng.choices([text, *faults], [955, 20, 10, 10, 5])[0]


def shop(rows: int, rng: random.Random) -> pl.DataFrame:
    wants = rng.choices(LABELS, k=min(rows, POOL))
    pool = pl.DataFrame({"want": wants, "text": [shop_reply(rng, want) for want in wants]})
    return pool.select(pl.all().gather(pl.int_range(rows) % pool.height))


def sentence(rng: random.Random) -> str:
    return f"{rng.choice(SUBJECTS)} {rng.choice(VERBS)} {rng.choice(OBJECTS)}, {rng.choice(ENDINGS)}."


def answer(rng: random.Random) -> str:
    """Paragraphs, lists and headings, with markup and other scripts in places."""

    def block() -> list[str]:
        sentences = [sentence(rng) for _ in range(rng.randint(1, 6))]
        marker = rng.choices(["", "- ", "1. ", "## "], [90, 2, 3, 1])[0]
        return ["\n" + marker + each for each in sentences] if marker else sentences

    blocks = [block() for _ in range(rng.choice([1, 1, 3, 4, 5, 7, 10]))]
    for share, oddity in ODDITIES:
        for _ in range(rng.randint(1, 4) if rng.random() < share else 0):
            rng.choice(blocks).append(oddity)
    if rng.random() < 0.05:  # a whole answer in another script
        foreign = rng.choice(OTHER_SCRIPTS)
        blocks = [[foreign] * len(sentences) for sentences in blocks]
    return "\n\n".join(" ".join(sentences).strip() for sentences in blocks)


def prose(rows: int, rng: random.Random) -> pl.DataFrame:
    replies = [answer(rng) for _ in range(min(rows, 5000))]
    tails = ["\n\nSee [the guide](https://example.com/guide_{}).", "\n\nReference {}."]
    return pl.DataFrame({"text": [rng.choice(replies) + rng.choice(tails).format(i) for i in range(rows)]})


def main(kind: str, rows: str, out: str, seed: str = "7") -> None:
    rng = random.Random(int(seed))
    log = {"shop": shop, "prose": prose}[kind](int(rows), rng).with_row_index("id")
    log = log.with_columns(
        pl.col("id").cast(pl.Int64),
        model=pl.Series(rng.choices(["small", "medium", "large"], k=log.height)),
        locale=pl.Series(rng.choices(["en", "de", "fr", "es"], k=log.height)),
    )
    log.write_ndjson(f"{out}.jsonl")
    log.write_parquet(f"{out}.parquet", row_group_size=100_000 if kind == "shop" else 10_000)


if __name__ == "__main__":
    main(*sys.argv[1:])
