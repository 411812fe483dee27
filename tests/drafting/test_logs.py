"""Agents' logs, turns and events: `init` is right, or it says what the file is."""

import json
import re
from pathlib import Path

import pytest

import evalbatch
from tests.helpers import FIXTURES, read_jsonl, write_jsonl

LOGS = FIXTURES / "logs"
EXPECTED = json.loads((LOGS / "expected.json").read_text("utf-8"))
CAUSES = {
    "agent-roles.json": "'Planner (thought)' is not known; --roles",
    "autogen-team-state.json": "who `source` means by 'clerk'. Give each a role with --roles",
    "bracket-text.log": "plain text",
    "prefixed-text.log": "plain text",
    "chat-store-double-encoded.json": "encoded twice",
    "chatgpt-export.json": "a tree of messages",
    "headerless.csv": "has no header",
    "mastra-trace.json": "logged in a way that is not known. A format function",
    "openhands-events.json": "events of a conversation",
    "start-end-events.jsonl": "`event` is llm_start, llm_end",
    "pydantic-ai-repr.json": "printed objects",
    "vercel-devtools.json": "`output` holds whole responses",
}
ASKED = ["When is the ferry due?", "Tell me about bicycles", "I would like some tea"]
SAID = ["It is due at six.", "Bicycles ride free.", "The cafe is open."]


def scored():
    return evalbatch.run("suite.yaml").results.collect()


def turns(make, user="user", assistant="assistant"):
    return [make(n, *turn) for n in range(3) for turn in ((user, ASKED[n]), (assistant, SAID[n]))]


def chat(n):
    return [{"role": "user", "content": ASKED[n]}, {"role": "assistant", "content": SAID[n]}]


@pytest.mark.parametrize("name", [name for name in EXPECTED if name not in CAUSES])
def test_a_log_is_read_unaided(name):
    evalbatch.init(LOGS / name)
    expected = EXPECTED[name].get("per_conversation", EXPECTED[name])
    results = scored()
    assert results["reply"].to_list() == expected["replies"]
    assert results["passed"].all()
    if "tool_calls" in expected:
        assert [[call["name"] for call in calls] for calls in results["tool_calls"].to_list()] == expected["tool_calls"]


@pytest.mark.parametrize("name", CAUSES)
def test_another_is_refused_by_its_cause_and_with_no_hint(name):
    assert EXPECTED[name]["may_refuse"]
    with pytest.raises(evalbatch.InputError, match=re.escape(CAUSES[name])) as refusal:
        evalbatch.init(LOGS / name)
    assert not re.search(r"--(reply|records|file-type) \S", str(refusal.value))


READ = {
    "sender": turns(lambda n, who, text: {"session": n, "sender": who, "message": text}, "User", "Bot"),
    "request_and_response": turns(lambda n, who, text: {"type": who, "content": text}, "request", "response"),
    "turn_in_a_cell": turns(
        lambda n, who, text: {"session_id": n, "message": json.dumps({"type": who, "content": text})}, "human", "ai"
    ),
    "keyed_by_user": [{f"user_{n}": chat(n) for n in range(3)}],
    "speaker_under_any_name": turns(lambda n, who, text: {"party": who, "text": text, "model": "m"}),
    "exchanges_keyed_by_id": [{f"u{n}": [{"user": ASKED[n], "assistant": SAID[n]}] for n in range(3)}],
    "a_line_for_each_list_of_turns": [chat(n) for n in range(3)],
    "role_of_a_persona": [
        {"role": role, "prompt": ASKED[n], "text": SAID[n]} for n, role in enumerate(["teacher", "pirate", "user"])
    ],
    "who_ended_it": [{"prompt": ASKED[n], "text": SAID[n], "ended_by": ["user", "agent"][n % 2]} for n in range(3)],
    "type_of_a_task": [{"type": "abb"[n], "prompt": ASKED[n], "response": SAID[n]} for n in range(3)],
}


@pytest.mark.parametrize("name", READ)
def test_only_the_models_words_are_scored(name):
    evalbatch.init(write_jsonl("log.jsonl", READ[name]))
    assert scored()["reply"].to_list() == SAID


REFUSED = {
    "`speaker` means by 'Patient', 'Doctor'": turns(
        lambda n, who, text: {"speaker": who, "text": text}, "Patient", "Doctor"
    ),
    "`type` is chain, llm": [
        {"id": f"{kind}{n}", "parent_id": parent, "type": kind, "output": SAID[n]}
        for n in range(3)
        for kind, parent in (("chain", None), ("llm", f"chain{n}"))
    ],
    "`message` is begun, done": [
        {"level": "INFO", **event}
        for text in SAID
        for event in ({"message": "begun"}, {"message": "done", "response": text})
    ],
    "`user` means by 'U1', 'U2'": turns(lambda n, who, text: {"user": who, "text": text}, "U1", "U2"),
    "`is_user` means by '1', '0'": turns(lambda n, who, text: {"is_user": who, "text": text, "model": "m"}, 1, 0),
    "none of them to the assistant": [{"role": "user", "content": text, "model": "m"} for text in ASKED[1:]],
    "dialogues": [{"id": n, "text": f"Human: {ASKED[n]}\n\nAssistant: {SAID[n]}"} for n in range(3)],
    "bare values": SAID,
    "`status` is started, done": [
        event for text in SAID for event in ({"status": "started"}, {"status": "done", "output": text})
    ],
    "No field": [{"history": [[ASKED[n], SAID[n]]]} for n in range(3)],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_turns_and_events_that_are_not_understood_are_never_offered(cause):
    with pytest.raises(evalbatch.InputError, match=cause) as refusal:
        evalbatch.init(write_jsonl("log.jsonl", REFUSED[cause]))
    assert not re.search(r"--(reply|records) \S", str(refusal.value))


@pytest.mark.parametrize("row", ["{said}", "{asked},{said}", "gpt-4o,en,{said}", "req-{n},0.5,yes"])
def test_a_first_row_of_values_is_no_header(row):
    Path("log.csv").write_text("\n".join(row.format(n=n, asked=ASKED[n], said=SAID[n]) for n in range(3)))
    with pytest.raises(evalbatch.InputError, match="has no header"):
        evalbatch.init("log.csv")


def test_the_questions_of_a_form_are_a_header_and_its_users_words_are_no_hint():
    Path("form.csv").write_text(
        "\n".join(["Your wish?,What did it say?", *map(",".join, zip(ASKED, SAID, strict=True))])
    )
    with pytest.raises(evalbatch.InputError) as asked:
        evalbatch.init("form.csv")
    assert re.findall("--reply '(.*)'", str(asked.value)) == ["What did it say?"]


def test_roles_and_a_row_for_each_conversation(cli):
    records = turns(lambda n, who, text: {"chat_id": n // 2, "speaker": who, "text": text}, "Patient", "Doctor")
    flags = [write_jsonl("log.jsonl", records), "--force", "--roles", "patient=user", "--roles", "Doctor=assistant"]
    assert cli("init", *flags).code == 0
    assert scored()["reply"].to_list() == SAID
    assert "run init again with --group-by chat_id" in Path("suite.yaml").read_text()
    assert cli("init", *flags, "--group-by", "chat_id").code == 0
    assert scored().select("id", "reply").rows() == [("0", SAID[1]), ("1", SAID[2])]
    assert "No record in log.jsonl has a value at 'chat'" in cli("init", *flags, "--group-by", "chat").err
    assert "Did you mean 'assistant'" in cli("init", "log.jsonl", "--force", "--roles", "Doctor=asistant").err


def test_the_draft_of_traces_says_how_to_group_them():
    evalbatch.init(LOGS / "nested-langfuse.json")
    Path("suite.yaml").write_text(Path("suite.yaml").read_text().replace("# group_by", "group_by"))
    assert scored()["model_calls"].to_list() == [2]


def test_a_folder_of_sessions_has_a_row_for_each():
    for name in "ab":
        write_jsonl(f"sessions/{name}.jsonl", [each | {"n": name} for each in read_jsonl(LOGS / "codex.jsonl")])
    evalbatch.init("sessions")
    assert scored()["id"].to_list() == ["sessions/a.jsonl", "sessions/b.jsonl"]


def test_starts_and_ends_that_both_have_a_text_get_no_hint():
    events = [{"event": kind, "text": f"Some words of {kind}."} for kind in ("llm_start", "llm_end")] * 3
    with pytest.raises(evalbatch.InputError, match="are events or spans") as raised:
        evalbatch.init(write_jsonl("log.jsonl", events))
    assert "--reply" not in str(raised.value)


def test_a_lone_transcript_inside_an_object_is_not_keyed_by_id():
    evalbatch.init(FIXTURES / "formats/wild/nested-messages.json", out="suite.yaml")
    assert "messages: response.messages" in Path("suite.yaml").read_text("utf-8")
