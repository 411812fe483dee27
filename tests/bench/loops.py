"""Plain Python loops to time evalbatch against: `loops.py openai|links LOG`. Each prints its total points."""

import json
import sys
from pathlib import Path


def openai(log):
    total = 0
    with Path(log).open(encoding="utf-8") as lines, Path(log).with_suffix(".out").open("w", encoding="utf-8") as sink:
        for line in lines:
            record = json.loads(line)
            body = record["response"]["body"]
            choice = body["choices"][0]
            try:
                data = json.loads(choice["message"]["content"])
            except ValueError:
                data = None
            urgency = data.get("urgency") if type(data) is dict else None
            verdicts = {"parses": type(data) is dict, "urgency": type(urgency) in (int, float) and urgency in (1, 2, 3)}
            total += sum(verdicts.values())
            row = {
                "id": record["custom_id"],
                "reply": choice["message"]["content"],
                "model": body["model"],
                "finish_reason": choice["finish_reason"],
            }
            tokens = {
                "input_tokens": body["usage"]["prompt_tokens"],
                "output_tokens": body["usage"]["completion_tokens"],
            }
            sink.write(json.dumps({**row, **tokens, "timestamp": body["created"], **verdicts}) + "\n")
    return total


def links(log):
    import polars as pl
    from markdown_it import MarkdownIt

    parse = MarkdownIt("commonmark").parse
    return sum(
        any(child.type == "link_open" for token in parse(text) for child in token.children or ())
        for text in pl.read_parquet(log)["text"]
    )


if __name__ == "__main__":
    print({"openai": openai, "links": links}[sys.argv[1]](sys.argv[2]))
