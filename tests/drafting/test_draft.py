import json
import shutil
from pathlib import Path

import pytest

import evalbatch
from tests.helpers import FIXTURES, ROOT, write_jsonl


@pytest.mark.parametrize("sample", sorted(FIXTURES.glob("formats/*.jsonl")), ids=lambda path: path.stem)
def test_every_log_format_in_two_commands(sample, cli, monkeypatch):
    shutil.copy(sample, "export.jsonl")
    assert cli("init", "export.jsonl", "--out", "evals/suite.yaml").code == 0
    monkeypatch.chdir("evals")
    result = cli("run", "suite.yaml", "--json")
    expected = json.loads((FIXTURES / "formats/expected.json").read_text("utf-8"))[sample.stem]
    assert result.code == 0
    assert json.loads(result.out)["outcomes"].get("ok", 0) == sum(entry["outcome"] == "ok" for entry in expected)


def test_a_table_of_json_replies(cli):
    evalbatch.init(ROOT / "data/shop/replies.jsonl")
    suite = evalbatch.load_suite("suite.yaml")
    assert (suite.input.reply, suite.segments) == (["text"], ["model", "locale"])
    assert [rule.name for rule in suite.rules] == ["finished", "parses", "label", "urgency", "reply"]
    assert cli("init", ROOT / "data/shop/replies.jsonl").code == 2
    # The rules that it only suggests run too.
    Path("suite.yaml").write_text(Path("suite.yaml").read_text().replace("  # - ", "  - "))
    assert "label_is_right" in cli("run", "suite.yaml").out


def test_nested_records_and_awkward_names():
    reply = '```json\n{"a.b": 1, "x: y\\n#": true}\n```'
    write_jsonl(
        "my log.jsonl",
        [
            {
                "request_id": f"r{n}",
                "prompt": "p" * 500,
                "meta": {"team": "ab"[n % 2]},
                "response": {"choices": [{"text": reply}]},
            }
            for n in range(9)
        ],
    )
    evalbatch.init("my log.jsonl")
    assert evalbatch.run("suite.yaml").results.select("id", "team", "points", "passed").collect().row(1) == (
        "r1",
        "b",
        4,
        True,
    )


def test_a_draft_shows_the_prompt_and_sets_no_limit_from_the_sample():
    write_jsonl("a.jsonl", [{"meta": {"question": "Tea?"}, "gold": "yes", "output": "It is on."}] * 2)
    evalbatch.init("a.jsonl")
    assert evalbatch.load_suite("suite.yaml").show == ["question", "gold"]
    write_jsonl(
        "a.jsonl",
        [{"meta": {"question": "Tea?"}, "gold": "yes", "output": " ".join(f"Pot {n} is on." for n in range(5000))}],
    )
    assert evalbatch.run("suite.yaml").results.select("question", "passed").collect().rows() == [("Tea?", True)]


def test_the_rules_suggested_for_conversations_run():
    evalbatch.init(ROOT / "data/agent/conversations.jsonl")
    Path("suite.yaml").write_text(Path("suite.yaml").read_text().replace("  # - ", "  - "))
    results = evalbatch.run("suite.yaml").results.collect()
    assert {"rule_answered", "rule_real_figures", "rule_no_loop", "prompt"} <= set(results.columns)
    assert results["rule_no_promise"].to_list().count(False) == 1


def test_the_count_is_of_the_rows_that_run_scores():
    observations = (FIXTURES / "formats/langfuse-blob-export.jsonl").read_text("utf-8")
    Path("twice.jsonl").write_text(observations * 2, "utf-8")
    found = evalbatch.init("twice.jsonl")
    assert f"Records:  {evalbatch.run('suite.yaml').results.collect().height} (" in found


@pytest.mark.parametrize(
    ("wrap", "record", "place"),
    [
        (lambda records: {"meta": {"v1": 1}, "data": records}, {"response": "Tea is on. " * 400}, "data"),
        (
            lambda records: {"resourceSpans": [{"scopeSpans": [{"spans": records}]}]},
            {"spanId": "a", "attributes": {"gen_ai.completion.0.content": "Tea is on. " * 400}},
            "resourceSpans[*].scopeSpans[*].spans",
        ),
    ],
)
def test_a_large_document_is_drafted_from_its_start(wrap, record, place):
    Path("large.json").write_text(json.dumps(wrap([record] * 5000), indent=1))
    found = evalbatch.init("large.json")
    assert "in a sample from the start" in found
    assert evalbatch.load_suite("suite.yaml").input.records == place


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ('{"reply": "Tea"}\nnot\nJSON\n', [], "2 of 3 records"),
        ('{"reply": "Tea"}\n' * 2, ["--format", "openai"], "Leave out --format"),
        ('{"reply": "Tea"}\n' * 2, ["--format", "opnai"], "Did you mean 'openai'"),
        ('{"reply": "Tea"}\n' * 2, ["--reply", "replu"], "--reply reply"),
        ('{"data": [{"reply": "Tea"}]}', ["--records", "dat"], "arrays of objects at: data"),
        ('{"a": "Tea is on the table", "b": "Jam is in the cupboard"}', [], "--records '[*]'"),
        ("id,reply\n1,Tea\n", [], "--file-type csv"),
    ],
)
def test_a_refusal_names_the_cause_in_terms_of_flags(content, flags, message, cli):
    Path("export").write_text(content)
    result = cli("init", "export", *flags)
    assert (result.code, message in result.err, "input." in result.err) == (2, True, False)
    assert not Path("suite.yaml").exists()


def test_what_is_passed_is_recorded_in_the_suite():
    Path("export").write_text(json.dumps({"rows": [{"turns": ["Tea", "Jam"]}, {"turns": ["Egg"]}]}))
    evalbatch.init("export", format="table", records="rows", reply="turns[-1]", file_type="json")
    assert evalbatch.run("suite.yaml").results.collect()["reply"].to_list() == ["Jam", "Egg"]


def test_files_without_calls_do_not_hide_the_format_of_a_folder():
    write_jsonl("export/scores/1.jsonl", [{"id": place, "name": "tone", "value": 1} for place in range(99)])
    Path("export/observations").mkdir()
    shutil.copy(FIXTURES / "formats/langfuse-blob-export.jsonl", "export/observations/1.jsonl")
    assert "Format:   langfuse" in evalbatch.init("export")


def test_a_table_and_a_log_agree_on_which_endings_are_normal():
    endings = {"stop": True, "END": True, "endoftext": True, "stop_criteria_met": True, "length": False, "new": False}
    message = {"role": "assistant", "content": "Tea is ready."}
    write_jsonl("table.jsonl", [{"reply": message["content"], "finish_reason": each} for each in endings])
    write_jsonl("log.jsonl", [{"choices": [{"message": message, "finish_reason": each}]} for each in endings])
    for name in ("table", "log"):
        evalbatch.init(f"{name}.jsonl", out=f"{name}.yaml")
        passed = evalbatch.run(f"{name}.yaml").sql("select passed from results order by source_line")["passed"]
        assert passed.to_list() == list(endings.values())
