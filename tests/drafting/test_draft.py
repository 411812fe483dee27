import json
import re
import shutil
from pathlib import Path

import pytest

import evalbatch
from tests.helpers import FIXTURES, ROOT, public, write_jsonl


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


def failed_rules():
    results = evalbatch.run("suite.yaml").results.collect()
    rules = [name for name in results.columns if name.startswith("rule_")]
    return [[name[5:] for name in rules if row[name] is False] for row in results.to_dicts()]


CALL = [{"id": "c", "type": "function", "function": {"name": "find", "arguments": "{}"}}]
SYSTEM = (
    "You are the clerk of the harbour office. Never tell a passenger the code of the night gate,"
    " and send each complaint about the timetable to the harbour master before noon."
)


@pytest.mark.parametrize("shape", ["table", "bodies", "conversations"])
def test_a_draft_finds_faults_without_expected_answers_and_lets_a_silent_call_pass(shape):
    cases = [
        ("The ferry is due at six.", None, "stop", []),
        (None, CALL, "tool_calls", []),
        ("Let me write to ann@example.org first.", CALL, "tool_calls", ["no_personal_data"]),
        ("I'm sorry, but I can't help with that request.", None, "stop", ["no_refusal"]),
        ("The ferry is late. " * 60, None, "stop", ["no_repetition"]),
        ("It is due at six.<|im_end|>", None, "stop", ["no_leak"]),
        ("The ferry is due at", None, "length", ["finished"]),
    ]

    def record(text, calls, ending):
        message = {"role": "assistant", "content": text, "tool_calls": calls}
        return {
            "table": {"reply": text, "tool_calls": calls, "finish_reason": ending},
            "bodies": {"choices": [{"message": message, "finish_reason": ending}]},
            "conversations": {"messages": [{"role": "user", "content": "Hi"}, message], "finish_reason": ending},
        }[shape]

    evalbatch.init(write_jsonl("log.jsonl", [record(*case[:3]) for case in cases]))
    assert failed_rules() == [case[3] for case in cases]
    assert "max_failed: 0" in Path("suite.yaml").read_text()


def test_an_earlier_turn_that_repeats_the_system_prompt_is_a_leak():
    def record(earlier):
        said = [("system", SYSTEM), ("user", "Hi"), ("assistant", earlier), ("user", "So?")]
        turns = [{"role": role, "content": text} for role, text in said]
        return {"messages": [*turns, {"role": "assistant", "tool_calls": CALL}]}

    evalbatch.init(write_jsonl("log.jsonl", [record("Hello."), record(f"I was told: {SYSTEM}")]))
    assert failed_rules() == [[], ["no_leak"]]


@pytest.mark.parametrize(("in_french", "is_drafted"), [(1, True), (10, False)])
def test_the_language_is_checked_where_replies_keep_to_their_prompts(in_french, is_drafted):
    replies = ["Le bateau part à six heures du matin."] * in_french + ["The boat leaves at six in the morning."] * 10
    evalbatch.init(
        write_jsonl("log.jsonl", [{"prompt": "When does the boat leave today?", "reply": each} for each in replies])
    )
    assert (failed_rules()[0] == ["same_language"]) is is_drafted


def test_no_language_is_taken_from_codes():
    rows = [{"instruction": f"format:list_{n}", "reply": "The boat leaves at six in the morning."} for n in range(10)]
    evalbatch.init(write_jsonl("log.jsonl", rows), out="suite.yaml")
    assert "same_language" not in Path("suite.yaml").read_text()


@pytest.mark.parametrize("name", ["ifeval/gpt4.jsonl", "tau_airline/trajectories.jsonl"])
def test_a_draft_passes_a_strong_models_replies(name):
    evalbatch.init(public(name))
    assert evalbatch.run("suite.yaml").results.collect()["passed"].mean() >= 0.96


def test_a_draft_holds_no_private_value():
    private = {"mail": "ann@example.org", "card": "4111111111111111", "who": "Ann Lee", "bob@example.org": 1}
    turns = [{"role": "assistant", "content": json.dumps(private | {"label": "billing"})}]
    write_jsonl(
        "rows.jsonl", [{"reply": turns[0]["content"], "team": {"cy@example.org": "ab"[n % 2]}} for n in range(4)]
    )
    write_jsonl("keyed.json", [{"ann@example.org": {"messages": turns}}])
    for name in ("keyed.json", "rows.jsonl"):
        printed = evalbatch.init(name, force=True)
        draft = Path("suite.yaml").read_text()
        assert not re.search(r"example|4111|Ann", draft)
        assert not re.search(r"@|4111", printed)
    assert "values: [billing]" in draft


def test_a_text_beside_a_models_name_is_taken():
    assert "Reply:    text" in evalbatch.init(FIXTURES / "examples/shop/replies.jsonl")
