import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import evalbatch
from evalbatch.models.chat import Chat
from tests.chat_server import KEY, NO_CREDIT, REFUSALS, completion
from tests.helpers import command, files_holding, one_rule, read_jsonl, wait_until, write_jsonl, write_suite

EQUALS = {"check": "equals", "value": {"column": "want"}}


def suite_with(messages, rule=EQUALS, **generate):
    write_jsonl("cases.jsonl", [{"id": message, "message": message, "want": "ok"} for message in messages])
    return write_suite("suite.yaml", **one_rule(rule, generate={"cases": "cases.jsonl", **generate}))


def piped(script, messages=("a",), **generate):
    Path("pipeline.py").write_text(f"import json, sys, time\ncase = json.load(sys.stdin)\n{script}")
    return suite_with(messages, command=[sys.executable, "pipeline.py"], **generate)


def test_every_case_three_times(server):
    suite = suite_with(
        "ab", model=server.model | {"max_completion_tokens": 9}, system='Say {"a": {"b": 1}}', prompt="{message} {{x}}"
    )
    evalbatch.generate(suite, out="out.jsonl")
    assert [(row["id"], row["case_id"], row["repeat"]) for row in read_jsonl("out.jsonl")][2:4] == [
        ("a#3", "a", 3),
        ("b#1", "b", 1),
    ]
    assert {"role": "system", "content": 'Say {"a": {"b": 1}}'} in server.requests[0]["messages"]
    assert sorted(request["messages"][1]["content"] for request in server.requests) == ["a {x}"] * 3 + ["b {x}"] * 3
    assert server.requests[0].keys() == {"model", "messages", "max_completion_tokens"}
    assert evalbatch.run(suite, "out.jsonl").summary().passed == 6
    with pytest.raises(evalbatch.EvalbatchError, match="--force"):
        evalbatch.generate(suite, out="out.jsonl")


def test_what_servers_really_do(server):
    asked = []

    def answer(prompt):
        asked.append((prompt, time.monotonic()))
        if prompt == "hang":
            server.release.wait()
        first = [each for each, _ in asked].count(prompt) == 1
        return {
            "limited": (429, {"error": {"message": "slow down"}}, {"Retry-After": "1.2"}) if first else "ok",
            "broken": (400, {"error": {"message": f"oops {KEY}"}}, {}),
            "null": completion(None),
            "empty": {"choices": []},
            "cut": completion("o", finish_reason="length"),
        }.get(prompt, "ok")

    server.answer = answer
    suite = suite_with(
        ["limited", "broken", "hang", "null", "empty", "cut"], model=server.model, prompt="{message}", timeout=1
    )
    evalbatch.generate(suite, out="out.jsonl", runs=1)
    assert evalbatch.run(suite, "out.jsonl").results.select("outcome", "reply", "passed").collect().rows() == [
        ("ok", "ok", True),
        ("error", None, False),
        ("error", None, False),
        ("no_reply", None, False),
        ("error", None, False),
        ("truncated", "o", False),
    ]
    first, second, *_ = (moment for prompt, moment in asked if prompt == "limited")
    assert second - first >= 1.2
    assert not files_holding(KEY)


@pytest.mark.parametrize(
    ("status", "code", "message"), [(401, "invalid_api_key", "refused the key"), (429, "insufficient_quota", "quota")]
)
def test_a_bad_key_or_a_spent_quota_stops_at_once(server, cli, status, code, message):
    server.answer = lambda _: (status, {"error": {"message": f"no good: {KEY}", "code": code}}, {})
    model = server.model | {"api_key_env": "OPENAI_API_KEY"}
    result = cli("generate", suite_with("abcdef", model=model, prompt="{message}", concurrency=1), "--out", "out.jsonl")
    assert (result.code, len(server.requests)) == (2, 1)
    assert message in result.err
    assert KEY not in result.err
    assert not list(Path().glob("*out.jsonl*"))


@pytest.fixture
def waits(monkeypatch):
    """The seconds that the client waits between tries, which take no time here."""
    asked, opened = [], Chat.__init__

    def impatient(chat, *arguments):
        opened(chat, *arguments)
        chat._closed.wait = asked.append

    monkeypatch.setattr(Chat, "__init__", impatient)
    return asked


@pytest.mark.parametrize("status", [429, 500, 503])
def test_a_rate_limit_or_an_outage_stops_the_job_and_is_resumed(server, waits, status):
    server.answer = lambda prompt: "ok" if prompt == "a" else (status, {"error": {"message": f"later {KEY}"}}, {})
    suite = suite_with("abc", model=server.model, prompt="{message}", concurrency=1, runs=1)
    with pytest.raises(evalbatch.UnfinishedError, match=f"b#1: HTTP {status}.*resumes") as stopped:
        evalbatch.generate(suite, out="out.jsonl")
    assert not Path("out.jsonl").exists() and KEY not in str(stopped.value)
    server.answer, server.requests[:] = lambda _: "ok", []
    assert (evalbatch.generate(suite, out="out.jsonl").outcomes, len(server.requests)) == ({"ok": 3}, 2)


@pytest.mark.parametrize(
    ("details", "headers"), [([], {}), ([], {"Retry-After": "1"}), ([{"@type": "RetryInfo", "retryDelay": "60s"}], {})]
)
def test_a_quota_of_a_minute_is_waited_out(server, waits, details, headers):
    limited = (429, [{"error": {"code": 429, "message": "Quota exceeded", "details": details}}], headers)
    server.answer = lambda _: "ok" if sum(waits) >= 60 else limited
    suite = suite_with("a", model=server.model, prompt="{message}", runs=1)
    assert evalbatch.generate(suite, out="out.jsonl").outcomes == {"ok": 1}
    assert waits == [60] if details else len(waits) < 20


def test_a_call_that_hangs_once_is_no_failure(server):
    server.answer = lambda _: server.release.wait() and "late" if len(server.requests) == 2 else "ok"
    suite = suite_with("abc", model=server.model, prompt="{message}", concurrency=1, runs=1, timeout=0.5)
    assert evalbatch.generate(suite, out="out.jsonl").outcomes == {"ok": 3}


@pytest.mark.parametrize("ending", ["sys.exit(75)", "sys.exit('openai.RateLimitError: at https://a:hunter2@host')"])
def test_a_command_that_meets_a_rate_limit_stops_the_job(ending):
    suite = piped(f"if case['id'] == 'b': {ending}\nprint(json.dumps(dict(reply='ok')))", "ab", runs=1)
    with pytest.raises(evalbatch.UnfinishedError, match="no reply for case b") as stopped:
        evalbatch.generate(suite, out="out.jsonl")
    assert "hunter2" not in str(stopped.value)


def test_a_command_that_hangs_in_an_outage_stops_the_job():
    script = """
import pathlib
if case['id'] == 'b' and not pathlib.Path('over').exists(): pathlib.Path('down').touch()
if pathlib.Path('down').exists(): time.sleep(60)
print(json.dumps(dict(reply='ok')))"""
    suite = piped(script, "ab", runs=1, concurrency=1, timeout=1)
    with pytest.raises(evalbatch.UnfinishedError, match="timed out"):
        evalbatch.generate(suite, out="out.jsonl")
    Path("down").rename("over")
    assert evalbatch.generate(suite, out="out.jsonl").outcomes == {"ok": 2}


def test_a_plain_word_is_no_key(server, monkeypatch):
    words = {"POSTGRES_PASSWORD": "postgres", "A_SECRET": "Password123", "OPENAI_API_KEY": "not-needed"}
    for name, word in words.items():
        monkeypatch.setenv(name, word)
    reply = " ".join(words.values())
    server.answer = lambda _: reply
    evalbatch.generate(suite_with("a", model=server.model, prompt="{message}"), out="model.jsonl", runs=1)
    evalbatch.generate(piped(f"print(json.dumps(dict(reply={reply!r})))"), out="command.jsonl", runs=1)
    assert [read_jsonl(name)[0]["reply"] for name in ("model.jsonl", "command.jsonl")] == [reply, reply]


def test_a_kill_and_a_resume_pay_once(server):
    server.answer = lambda _: server.release.wait() and "late" if len(server.requests) == 5 else "ok"
    suite = suite_with("abc", model=server.model, prompt="{message}", concurrency=1)
    with subprocess.Popen(command("generate", suite, "--out", "out.jsonl")) as job:
        wait_until(lambda: len(server.requests) == 5 and Path("out.jsonl.unfinished").read_text().count("\n") == 4)
        job.kill()
    assert not Path("out.jsonl").exists()
    with Path("out.jsonl.unfinished").open("a") as journal:
        journal.write('\n["b", 2, {"repl')

    suite_with("abc", model=server.model, prompt="Another {message}", concurrency=1)
    with pytest.raises(evalbatch.EvalbatchError, match="changed"):
        evalbatch.generate(suite, out="out.jsonl")
    suite_with("abc", model=server.model, prompt="{message}")
    assert evalbatch.generate(suite, out="out.jsonl").outcomes == {"ok": 9}
    assert len(server.requests) == 5 + 5
    assert [path.name for path in Path().glob("*out.jsonl*")] == ["out.jsonl"]


def test_a_command_gets_the_case_on_stdin_without_the_answer():
    hostile = "$(touch gone); `touch gone` é"
    suite = piped(
        'print(json.dumps({"reply": "ok", "saw": case, "want": "mine", "message": "mine", "outcome": "x"}))', [hostile]
    )
    evalbatch.generate(suite, out="out.jsonl", runs=1)
    [row] = read_jsonl("out.jsonl")
    assert (row["saw"], row["want"], row["message"], row["outcome"]) == (
        {"id": hostile, "message": hostile},
        "ok",
        hostile,
        "ok",
    )
    assert not Path("gone").exists()
    evalbatch.generate(
        piped('print(json.dumps({"reply": case["want"]}))', send=["want"]), out="out.jsonl", runs=1, force=True
    )
    assert read_jsonl("out.jsonl")[0]["reply"] == "ok"


def test_a_prompt_cannot_give_the_answer_away(server):
    with pytest.raises(evalbatch.SuiteError, match=r"generate\.send"):
        evalbatch.generate(suite_with("a", model=server.model, prompt="{want}"), out="out.jsonl")
    with pytest.raises(evalbatch.InputError, match="Did you mean 'message'"):
        evalbatch.generate(suite_with("a", model=server.model, prompt="{mesage}"), out="out.jsonl")
    assert not server.requests


@pytest.mark.parametrize(
    ("script", "error"),
    [
        ("raise KeyError('x')", "exited with 1: KeyError"),
        ("time.sleep(60)", "timed out"),
        ("print('hi')", "not JSON"),
        ("print('{}')", "with `reply`"),
    ],
)
def test_a_failed_call_is_never_replaced_by_a_recorded_reply(script, error):
    piped(f"if case['id'] == 2: sys.exit(print(json.dumps(dict(reply='ok'))))\n{script}", timeout=1)
    write_jsonl("cases.jsonl", [{"id": n, "want": "ok", "reply": "ok", "text": "ok"} for n in (1, 2)])
    suite = evalbatch.load_suite("suite.yaml").definition | {"input": {"reply": "text"}}
    evalbatch.generate(suite, out="out.jsonl", runs=1)
    [row, _] = evalbatch.run(suite, "out.jsonl").results.collect().rows(named=True)
    assert (row["outcome"], row["reply"], row["passed"]) == ("error", None, False)
    assert error in row["error"]


def test_a_reply_that_holds_a_key_is_an_error(monkeypatch):
    monkeypatch.setenv("MY_API_KEY", KEY)
    suite = piped('import os; print(json.dumps({"reply": os.environ.get(case["id"])}))', ["MY_API_KEY", "UNSET"])
    evalbatch.generate(suite, out="out.jsonl", runs=1)
    assert read_jsonl("out.jsonl")[0]["outcome"] == "error"
    assert not files_holding(KEY)


def test_an_expression_hides_its_expected_column_too():
    suite = piped(
        'print(json.dumps({"reply": "x", "guess": case.get("want")}))', rule={"check": "expr", "sql": "guess = want"}
    )
    evalbatch.generate(suite, out="out.jsonl", runs=1)
    assert read_jsonl("out.jsonl")[0]["guess"] is None


def test_when_every_call_fails_it_exits_2_and_the_same_command_tries_again(server, cli):
    suite = suite_with("ab", model=server.model, prompt="{message}")
    for failure, words in [(NO_CREDIT, "credit balance"), ((500, {}, {"x-should-retry": "false"}), "HTTP 500")]:
        server.answer = lambda _, failure=failure: failure
        result = cli("generate", suite, "--out", "out.jsonl")
        assert (result.code, words in result.err) == (2, True)
        assert not Path("out.jsonl").exists()
    server.answer = lambda _: "ok"
    assert evalbatch.generate(suite, out="out.jsonl").outcomes == {"ok": 6}
    with pytest.raises(evalbatch.EvalbatchError, match=r"Every call failed.*a#1: the command exited with 3"):
        evalbatch.generate(piped("sys.exit(3)"), out="other.jsonl", runs=1)


def test_refused_prompts_are_error_rows_even_when_they_come_first(server, caplog):
    server.answer = lambda prompt: REFUSALS.get(prompt, "ok")
    suite = suite_with([*REFUSALS, "fine"], model=server.model, prompt="{message}", concurrency=1)
    assert evalbatch.generate(suite, out="out.jsonl").outcomes == {"error": 21, "ok": 3}
    assert len(server.requests) == 24
    assert "`error` rows: flagged#1, flagged#2" in caplog.text
    errors = {row["case_id"]: row["error"] for row in read_jsonl("out.jsonl")}
    assert errors["no message"] == "the server answered 200 with no message: content_filter"


def test_a_resume_tells_a_refused_prompt_from_spent_credit(server):
    suite = suite_with(["a", "flagged"], model=server.model, prompt="{message}", concurrency=1, runs=1)
    server.answer = lambda _: "ok" if len(server.requests) == 1 else NO_CREDIT
    for _ in range(2):
        with pytest.raises(evalbatch.EvalbatchError, match=r"flagged#1.*answered before now fails too"):
            evalbatch.generate(suite, out="out.jsonl")
    server.requests.clear()
    server.answer = lambda prompt: REFUSALS.get(prompt, "another")
    evalbatch.generate(suite, out="out.jsonl")
    assert [request["messages"][0]["content"] for request in server.requests] == ["flagged", "a"]
    assert [row["reply"] for row in read_jsonl("out.jsonl")] == ["ok", None]


def test_a_server_that_starts_to_refuse_all_is_not_asked_to_the_end(server):
    server.answer = lambda _: "ok" if len(server.requests) == 1 else NO_CREDIT
    suite = suite_with("a", model=server.model, prompt="{message}", concurrency=1, runs=1000)
    with pytest.raises(evalbatch.EvalbatchError, match="credit balance"):
        evalbatch.generate(suite, out="out.jsonl")
    assert len(server.requests) < 500


@pytest.mark.parametrize("code", [502, None])
def test_an_error_inside_a_200_is_tried_again(server, code):
    server.answer = lambda _: {"error": {"code": code, "message": "upstream"}} if len(server.requests) == 1 else "ok"
    suite = suite_with("a", model=server.model, prompt="{message}", runs=1)
    assert evalbatch.generate(suite, out="out.jsonl").outcomes == {"ok": 1}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send Ctrl-C to one process")
def test_ctrl_c_does_not_wait_for_a_hung_call(server):
    server.answer = lambda _: server.release.wait() and "late"
    suite = suite_with("ab", model=server.model, prompt="{message}", timeout=3600)
    job = subprocess.Popen(command("generate", suite, "--out", "out.jsonl"))
    try:
        wait_until(lambda: server.requests)
        job.send_signal(signal.SIGTERM)  # handled as Ctrl-C is, which a background job would ignore
        assert job.wait(60) == 2
    finally:
        job.kill()


@pytest.mark.parametrize(
    ("prompt", "hint"),
    [
        ("Sort {{message}}", "{{message}} is sent as text; write {message}"),
        ("In {language}: {{ message }}", "{{ message }} is sent as text; write {message}"),
        ("Sort this", "single braces: {id}, {message}, {language}."),
        ("cases.jsonl", "use `prompt_file`"),
    ],
)
def test_a_prompt_that_asks_every_case_the_same_is_refused(server, prompt, hint):
    suite = suite_with("", model=server.model, prompt=prompt)
    write_jsonl("cases.jsonl", [{"id": each, "message": each, "language": "en", "want": "ok"} for each in "ab"])
    with pytest.raises(evalbatch.SuiteError) as refusal:
        evalbatch.generate(suite, out="out.jsonl")
    assert (hint in str(refusal.value), server.requests) == (True, [])


def test_a_fixed_prompt_serves_cases_that_are_alike(server):
    suite = suite_with("", model=server.model, prompt="Tell a joke", runs=1)
    write_jsonl("cases.jsonl", [{"id": each, "want": "ok"} for each in "ab"])
    assert evalbatch.generate(suite, out="out.jsonl").outcomes == {"ok": 2}


def test_prompt_files_are_read_as_editors_save_them_and_are_watched(server):
    Path("system.txt").write_text("Be brief, é.", "utf-16")
    Path("prompt.txt").write_bytes(b"\xef\xbb\xbfSort:\r\n{message}")
    path = suite_with("ab", model=server.model, prompt_file="prompt.txt", system_file="system.txt", concurrency=1)
    suite = evalbatch.load_suite(path).definition | {"scorecard": {"path": "scores.yaml"}}
    evalbatch.scorecard_update(suite)
    assert [each["content"] for each in server.requests[0]["messages"]] == ["Be brief, é.", "Sort:\na"]
    assert evalbatch.scorecard_check(suite).ok

    server.answer = lambda prompt: "ok" if prompt.endswith("a") else (401, {}, {})
    with pytest.raises(evalbatch.EvalbatchError, match=r"placeholder.*api_key_env"):
        evalbatch.generate(suite, out="out.jsonl")
    Path("system.txt").write_text("Be long.")
    assert evalbatch.scorecard_check(suite).stale == ["system.txt changed"]
    with pytest.raises(evalbatch.EvalbatchError, match="watched file changed"):
        evalbatch.generate(suite, out="out.jsonl")
    Path("prompt.txt").unlink()
    with pytest.raises(evalbatch.SuiteError, match=r"Cannot read prompt\.txt"):
        evalbatch.generate(suite, out="out.jsonl")
