"""Seeded logs and suites for the benchmark. Each function writes its file once, and returns the path."""

import gzip
import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pyarrow.parquet
import shapes

import evalbatch

HERE = Path(__file__).parent
SHOP_ROWS, PROSE_ROWS = 2_000_000, 200_000
WORDS = "we are checking your order and will write again today sorry for the delay café parcel".split()


class Workloads:
    def __init__(self, folder, rounds, size):
        self.folder = Path(folder) / f"size-{size:g}"
        self.rounds, self.size = rounds, size
        self.folder.mkdir(parents=True, exist_ok=True)
        self.suites = {
            "shop": Path(__file__).parent.parent / "fixtures/examples/shop/suite.yaml",
            "prose": HERE / "prose.yaml",
        }

    def rows(self, usual):
        return max(round(usual * self.size), 1)

    def _once(self, name, write):
        path = self.folder / name
        if not path.exists():
            write(partial := self.folder / f"partial-{name}")
            partial.rename(path)
        return path

    def suite(self, name, rules, **blocks):
        path = self.folder / f"{name}.yaml"
        path.write_text(
            json.dumps(
                {
                    "input": {"reply": "text"},
                    "rules": [{"name": f"r{n}", **rule} for n, rule in enumerate(rules)],
                    **blocks,
                }
            )
        )
        return path

    def log(self, kind, form):
        if not (self.folder / f"{kind}.parquet").exists():
            rows = self.rows(SHOP_ROWS if kind == "shop" else PROSE_ROWS)
            subprocess.run([sys.executable, HERE / "make_logs.py", kind, str(rows), self.folder / kind], check=True)
        return self.folder / f"{kind}.{form}"

    def head(self, kind, rows):
        return self._once(
            f"{kind}-{rows}.parquet", pl.read_parquet(self.log(kind, "parquet"), n_rows=rows).write_parquet
        )

    def ten_times(self):
        def write(path):
            shop = pl.read_parquet(self.log("shop", "parquet"))
            with pyarrow.parquet.ParquetWriter(path, shop.to_arrow().schema, compression="zstd") as writer:
                for copy in range(10):
                    writer.write_table(
                        shop.with_columns(pl.col("id") + copy * SHOP_ROWS).to_arrow(), row_group_size=100_000
                    )

        return self._once("shop-x10.parquet", write)

    def _shop_lines(self):
        with self.log("shop", "jsonl").open("rb") as lines:
            yield from lines

    def broken_lines(self):
        """One line in a thousand is torn; of those, one in ten is not UTF-8 either."""
        lines = (
            line if n % 1000 else line[:60] + b"\xff" * (n % 10_000 == 0) + b"\n"
            for n, line in enumerate(self._shop_lines(), 1)
        )
        return self._once("broken.jsonl", lambda path: path.write_bytes(b"".join(lines)))

    def one_gzip(self):
        def write(path):
            with self.log("shop", "jsonl").open("rb") as source, gzip.open(path, "wb", 1) as sink:
                shutil.copyfileobj(source, sink)

        return self._once("shop.jsonl.gz", write)

    def small_files(self):
        def write(path):
            path.mkdir()
            lines = list(self._shop_lines())
            for number in range(10_000):
                (path / f"{number:05}.jsonl").write_bytes(b"".join(lines[number * 200 : number * 200 + 200]))

        return self._once("small-files", write)

    def expectations(self):
        wanted = pl.scan_parquet(self.log("shop", "parquet")).head(1_000_000).select("id", expected="want")
        return self._once("expected.parquet", wanted.sink_parquet)

    def shape(self, name):
        return self._once(name, lambda path: shapes.make(name, path, self.rows(shapes.SHAPES[name].rows)))

    def with_metrics(self):
        metrics = {
            "mean_points": "avg(points)",
            "p95_length": "quantile_cont(length(reply), 0.95)",
            "last": "max(source_line)",
        }
        path = self.folder / "metrics.yaml"
        path.write_text(f"{self.suites['shop'].read_text()}\nmetrics: {json.dumps(metrics)}\n")
        return path

    def nights(self, count):
        def write(path):
            night = evalbatch.run(self.suites["shop"], self.head("shop", 1000), out=path / "0").path
            for number in range(1, count):
                shutil.copytree(night, path / str(number))

        return self._once(f"nights-{count}", write)

    def _replies(self, name, rows, reply):
        def write(path):
            rng = random.Random(7)
            pl.DataFrame({"id": range(rows), "text": [reply(rng) for _ in range(rows)]}).write_parquet(
                path, row_group_size=100_000
            )

        return self._once(f"{name}.parquet", write)

    def nested(self):
        def reply(rng):
            items = [
                {"sku": f"s{rng.randrange(999)}", "qty": rng.randint(0, 9), "note": prose(rng, 20)}
                for _ in range(rng.randint(1, 4))
            ]
            return json.dumps(
                {"order": {"status": rng.choice(["open", "sent"]), "items": items}, "answer": {"text": prose(rng, 150)}}
            )

        return self._replies("nested", 200_000, reply)

    def half_broken(self):
        def write(path):
            text, torn = pl.col("text"), pl.col("id") % 4
            broken = (
                pl.when(torn == 0)
                .then(text.str.head(-9))
                .when(torn == 1)
                .then(text.str.replace('":', '"', literal=True))
                .otherwise(text)
            )
            pl.scan_parquet(self.log("shop", "parquet")).with_columns(text=broken).sink_parquet(
                path, row_group_size=100_000
            )

        return self._once("half-broken.parquet", write)

    def ten_fields(self):
        def reply(rng):
            return json.dumps(
                {f"n{n}": rng.randint(0, 99) for n in range(5)} | {f"s{n}": prose(rng, 3) for n in range(5)}
            )

        return self._replies("ten-fields", 500_000, reply)

    def long_replies(self):
        paragraphs = [prose(random.Random(seed), 200) for seed in range(500)]
        return self._replies("long", 10_000, lambda rng: "\n\n".join(rng.choices(paragraphs, k=89)))


def prose(rng, words):
    return " ".join(rng.choices(WORDS, k=words))
