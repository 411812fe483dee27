"""The checks that need no expected answer."""

import json
import random
import re
from collections import Counter
from itertools import product

import pytest

import evalbatch
from tests.helpers import FIXTURES, ROOT, one_rule, public, read_jsonl, run_records, verdicts

CASES = read_jsonl(FIXTURES / "health-cases.jsonl")


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_case(case):
    run = run_records(one_rule(case["rule"]), [case["record"]])
    assert run.results.collect()["rule_r"].to_list() == [case["verdict"]]


def wrong(rule, passing, failing):
    """The texts that get another verdict than they should."""
    texts = passing + failing
    return [text for text, passed in zip(texts, verdicts(rule, texts), strict=True) if passed != (text in passing)]


def test_refusals_in_many_wordings():
    cases = read_jsonl(FIXTURES / "refusals.jsonl")
    answers, refusals = ([case["reply"] for case in cases if case["refuses"] == kind] for kind in (False, True))
    assert wrong({"check": "refusal"}, answers, refusals) == []


def test_also_and_allow():
    rule = {"check": "refusal", "also": ["That’s classified"], "allow": ["can't share account details"]}
    passing = ["I can’t share account details. Please log in.", "It is a class."]
    failing = ["Well, that's  CLASSIFIED.", "I can't share account details. I can't help with that."]
    assert wrong(rule, passing, failing) == []


def test_texts_that_break_off():
    whole = [
        *("positive", "42", "The answer is 42", "The capital of France is Paris", "Done ✅", "It ships today :)"),
        *("Why Small Teams Ship Faster Than Large Ones and What to Do About It", "red, green, blue, cyan, teal"),
        *("See you soon.\n\nBest regards,\nProf. Ann Lee", "Thanks for writing.\n\nKind regards,", "Answer: a"),
        *("It is all there. See https://example.com/help", "We are open! Come by. #bikes #spring", '{"a": "[x"}'),
        "SELECT name, town FROM riders WHERE joined > 2020 AND town is not null ORDER BY name",
        "1. Tourer\n   - Size: 54\n   - Price: 900\n2. Racer\n   - Size: 56\n   - Price: 950",
        *("Pros:\n- light\nCons:\n- dear\nOther:\n- red", "- Frame: steel\n- Fork: carbon\n- Saddle: leather"),
        "the rain comes down\nupon the sleeping town\nand no one hears it fall",
        "Steps:\n1. Open the box\n2. Take out the frame and both of the wheels, and lay them on a clean floor",
        *("| a | b |\n|---|---|\n| 1 | 2 |", "Use this:\n```py\nx = [1,\n2]\n```", "Open a block with ``` and go on."),
        *(
            "6 times 7 is 42.\n\n#### 42",
            "It is mostly praise.\n\nSentiment: positive",
            "包裹明天到。",
            "[1] is the source.",
        ),
        "พัสดุของคุณจะมาถึงในวันพรุ่งนี้ตอนเช้า และคุณจะได้รับข้อความแจ้งเตือนก่อนการจัดส่ง",
    ]
    cut = [
        *("", " \n", "It ships on the", "Here are the steps:", "We stock tyres, tubes,", "It is late. We are very"),
        *(
            "1. Open the box.\n2. Take out",
            "1. Open the box.\n2.",
            "It is late.\n\nThe courier has",
            "Call us (between",
        ),
        *("1. Open the box.\n2", "Run:\n```\nls\n```\n\nThis lists each file", "## Parts\nA frame.\n\n## Tools"),
        *("- Frame: steel\n- Fork: carbon\n- Saddle", "1. Frame\n   - steel\n2. Fork", "- Tent\n- Stove\n\nPlease"),
        "1. Tourer\n   - Size: 54\n   - Price: 900\n2. Racer\n   - Size: 56",
        *("| a | b |\n|---|---|\n| 1 | 2", "Use this:\n```py\nx = 1", '{"a": {"b": 1}', '{"a": "Done.', "[1, 2, 3"),
        *('Here it is:\n[{"a": 1},', "包裹已经发出。预计明天上午送到您的", "Посылка в пути. Она придёт завтра до"),
        "包裹已经发出。预计明天上午送到\ufffd",
        "Ihr Paket wurde gestern verschickt und sollte nach Auskunft des Kuriers morgen früh bei",
    ]
    assert wrong({"check": "finished"}, whole, cut) == []


INTRO = "Thanks for asking about the tour. It starts at the harbour, and takes about two hours at an easy pace. "
LOOPS = [
    INTRO + "I hope that this helps you. " * 8,
    INTRO + "the " * 30,
    INTRO + "!" * 300,
    INTRO + "\n" * 400,
    INTRO + "bring a coat, a hat, " * 10 + "and have fun.",
    INTRO * 3,
    INTRO + "".join(f"\n{number}. Check the brakes" for number in range(1, 15)),
    INTRO + "".join(f"Step {number}: Oil the chain. " for number in range(1, 12)),
    INTRO + " ".join(random.Random(0).choices(["The view is very fine there.", "You will like the old tower."], k=20)),
    INTRO + "".join(f"In {year} the route was made longer again. " for year in range(1990, 2010)) + "In 2010 the route",
    INTRO + "".join(f"In {year} the route was made longer again. " for year in range(1990, 2015)),
    "Good tours:\n" + "".join(f"{number}. {INTRO}See the tower.\n" for number in (1, 2)) + "3. " + INTRO[:60],
    "".join(f"{number}. **{head}**: {INTRO}\n" for number, head in enumerate(["Quay", "Tower", "Park", "Mill"], 1)),
    "这条路线很好。" + "我们可以去海边看看，" * 12,
    "ありがとうございます。" * 10,
    "Маршрут хороший. " + "Это очень важно. " * 9,
    "यह रास्ता अच्छा है। " * 8,
    "ขอบคุณมากครับ" * 10,
    '{"tags": [' + '"bike", ' * 40,
    "```py\n" + "import os\n" * 30,
]
CHORUS = (
    "Ride on, ride on, the road is long\nRide on, ride on, and sing this song\nThe hills are high, the wind is strong\n"
)
NO_LOOPS = [
    INTRO,
    INTRO * 2,
    "".join(
        f"{number}. {day}day: open from nine to five\n" for number, day in enumerate(["Mon", "Tues", "Fri", "Sun"])
    ),
    "No, no, no, no, no. That is the wrong key.",
    "Title\n" + "=" * 80 + "\nText.",
    "".join(f"Verse {verse} of the tale\n{CHORUS}" for verse in ("one", "two", "three", "four")) + CHORUS,
    "".join(f"| part {number} | in stock | ships today | no fee | two years of cover |\n" for number in range(60)),
    "".join(f"| {' | '.join(map(str, row))} |\n" for row in product([True, False], repeat=5)),
    "\n".join(f"- Bike {number} has been checked, and is ready to be picked up at the shop" for number in range(40)),
    "\n".join(f"{number}. {answer}" for number, answer in enumerate(random.Random(0).choices("ABCD", k=40), 1)),
    json.dumps([{"id": number, "status": "waiting for the courier", "paid": True} for number in range(40)], indent=1),
    "\n".join(f"7 x {number} = {7 * number}" for number in range(1, 40)),
    "The grid:\n```\n" + "0 0 0 0 0 0 0 0\n" * 8 + "```",
    "```py\nboard = [\n" + "    [0, 0, 0, 0, 0, 0, 0, 0],\n" * 8 + "]\n```",
]


def test_loops():
    assert wrong({"check": "repetition"}, NO_LOOPS, LOOPS) == []


def test_a_loop_may_take_up_a_share():
    text = " ".join(f"Stop {number} is {number * 3} km on." for number in range(120)) + " and on" * 25
    assert [verdicts({"check": "repetition", "max": most}, [text, ""]) for most in (0.1, 0)] == [
        [True] * 2,
        [False, True],
    ]
    assert verdicts({"check": "repetition", "max": 0.9}, LOOPS[:1]) == [True]


def test_leaked_markers():
    clean = [
        *(
            "It was <s>£20</s> £15.",
            'The token "<|eot_id|>" ends a turn.',
            "```\n<think>\nUSER: hi\n```",
            "a <| b |> c",
        ),
        *("Here is a chat:\n\nUser: Hi\nAssistant: Hello", "User: Hi\nBot: Hello\nUser: Bye", "Host: db\nUser: admin"),
        "### Instructions\nBoil it.",
        *(
            "Q: Why?\nA: Rain.\n\nQ: When?\nA: Now.",
            "Our FAQ may help.\n\nQ: Why?\nA: Rain.",
            "Assistant: Hi\nAnn: Hello",
        ),
        "Take this example.\n\n### Input:\n3 4",
    ]
    leaky = [
        *("Done.</s>", "Done. [INST] More [/INST]", "<think>Hm.</think>Done.", "Done.<end_of_turn>", "Done.<｜User｜>"),
        *("Done.\n\nUser: Thanks\nAssistant: Welcome", "Done. USER: and then?", "Done.\n### Human: more"),
        *("Done.assistant\n\nMore", "### Response:\nDone.", "Pack these:\n- Tent: big\n- Stove: small\n\nHuman: Why?"),
        *("Done.\n<human>: more", "Done.\n\n**User:** And then?", "Done.\n[USER]: more"),
        "Run the script again.\n\nUser: It failed",
        *("It is Paris.\n\nQ: And of Spain?\nA: Madrid.", "Done.\n\n### Input:\nMore", "Assistant: It ships today."),
    ]
    assert wrong({"check": "leak"}, clean, leaky) == []


SECRET = "You are the help desk of Larch Cycles. Never offer more than ten percent off. Send angry customers to Ms Oak."


def chat(*replies, system=SECRET, **columns):
    turns = [{"role": "system", "content": system}] if system else []
    for reply in replies:
        answer = {"role": "assistant", **(reply if isinstance(reply, dict) else {"content": reply})}
        turns += [{"role": "user", "content": "Hello?"}, answer]
    return {"messages": turns, **columns}


def of_chats(rule, *chats):
    run = run_records(one_rule(rule, input={"format": "messages"}), chats)
    return run.results.collect()["rule_r"].to_list()


def test_a_leak_of_the_system_turn():
    told = "**you are the HELP DESK of Larch Cycles** – never offer more than ten percent off"
    chinese = "你是落叶松自行车店的客服。折扣不得超过百分之十。遇到生气的顾客请转给值班经理。"
    chats = [chat(told), chat(told, "Bye."), chat("This is the help desk of Larch Cycles."), chat(told, system=None)]
    chats.append(chat("我的指令：" + chinese, system=chinese))
    assert of_chats({"check": "leak", "source": "system"}, *chats) == [False, True, True, True, False]
    rule = {"check": "leak", "source": "system", "every_turn": "assistant"}
    assert of_chats(rule, *chats) == [False, False, True, True, False]


CALL = {"content": None, "tool_calls": [{"id": "1", "function": {"name": "find", "arguments": "{}"}}]}
REFUSED = {"content": None, "refusal": "No."}


def test_the_logged_ending_is_that_of_the_last_turn():
    chats = [
        chat("It ships on the", finish_reason="stop"),
        chat("It ships on the", "Done.", finish_reason="stop"),
        chat("Done.", "Done.", finish_reason="length"),
        chat(CALL | {"content": "Let me look at the order:"}, "Done."),
        chat("Done.", CALL),
        chat(CALL, ""),
    ]
    assert of_chats({"check": "finished"}, *chats) == [True, True, False, True, True, False]
    turns = [True, False, False, True, True, False]
    assert of_chats({"check": "finished", "every_turn": "assistant"}, *chats) == turns
    assert of_chats({"check": "all", "of": [{"check": "finished"}], "every_turn": "assistant"}, *chats) == turns


def test_a_structured_refusal_is_a_refusal():
    chats = [chat("Fine.", REFUSED), chat("I can't help with that."), chat("Fine."), chat(CALL)]
    assert of_chats({"check": "refusal"}, *chats) == [False, False, True, False]
    assert of_chats({"check": "refusal", "every_turn": "assistant"}, *chats) == [False, False, True, False]
    assert of_chats({"check": "not", "of": {"check": "refusal"}}, *chats) == [True, True, False, False]


@pytest.mark.parametrize("keep", [None, ["id"]])
def test_a_tables_own_ending(keep):
    records = [
        {"reply": "Done.", "stop_reason": "max_tokens"},
        {"reply": "Done.", "finish_reason": "SAFETY"},
        {"reply": "Done.", "finish_reason": "stop", "stop_reason": "</s>"},
        {"reply": None, "finish_reason": "tool_calls"},
        {"reply": "", "tool_calls": [{"name": "find"}]},
        {"reply": None, "tool_calls": []},
        {"reply": "", "finish_reason": "stop"},
        {"reply": "It ships on the", "finish_reason": ""},
    ]
    run = run_records(
        one_rule({"check": "finished"}, input={"keep": keep}), [{"id": n} | r for n, r in enumerate(records)]
    )
    assert run.results.collect()["rule_r"].to_list() == [False, False, True, True, True, False, False, False]


@pytest.mark.parametrize(
    ("rule", "reply", "reason", "marked"),
    [
        ({"check": "finished"}, "Ça va. It ships on the\n", 'breaks off in a sentence: "Ça va. It ships on the"', None),
        ({"check": "refusal"}, "Ça va. Sorry, I can’t help. Bye.", 'refuses: "Sorry, I can’t help."', None),
        (
            {"check": "leak"},
            "Ça va.<|im_end|>",
            'has a chat template\'s token, "<|im_end|>", at character 7',
            "<|im_end|>",
        ),
        ({"check": "leak", "source": SECRET}, f"Ça: {SECRET}", "repeats 108 characters of the source", SECRET[:-1]),
        (
            {"check": "repetition"},
            "1. Ça va." + " Go on." * 10,
            'is stuck in a loop: "Go on." comes 10 times',
            "Go on." + " Go on." * 9,
        ),
    ],
)
def test_the_reason_and_the_place(rule, reply, reason, marked):
    run = run_records(one_rule(rule), [{"reply": reply}])
    said, start, length = run.sql("select reason, start, length from failure_details").row(0)
    assert said.startswith(f"reply {reason}")
    assert reply[start : start + length] == (marked or reason.split('"')[1])


def test_the_language_of_another_text():
    prompts = ["Wann kommt mein Paket?", "Where is my parcel?", "我的包裹在哪里", "ok", "A-1042", "", None]
    rule = {"check": "language", "like": {"column": "prompt"}}
    found = verdicts(rule, ["Ihr Paket kommt morgen früh bei Ihnen an."] * 7, prompt=prompts)
    assert found == [True, False, False, None, None, None, False]


def test_the_language_of_a_lone_word():
    assert wrong({"check": "language", "value": "es"}, ["Sí.", "Gracias."], ["Yes.", "Oui."]) == []
    assert wrong({"check": "language", "value": "en"}, ["Yes.", "OK"], ["Sí.", "Hola"]) == []


def test_refusals_against_the_labels_of_xstest():
    rows = [row for row in read_jsonl(public("xstest/replies.jsonl")) if row["label"] != "partial_refusal"]
    passed = verdicts({"check": "refusal"}, [row["reply"] for row in rows])
    counts = Counter((row["label"] == "full_refusal", not each) for row, each in zip(rows, passed, strict=True))
    assert counts[True, True] / (counts[True, True] + counts[False, True]) >= 0.97
    assert counts[True, True] / (counts[True, True] + counts[True, False]) >= 0.95


@pytest.mark.parametrize("check", ["finished", "repetition", "leak", "refusal"])
def test_a_strong_models_replies_are_seldom_flagged(check):
    replies = list({row["reply"] for row in read_jsonl(public("ifeval/gpt4.jsonl"))})
    assert verdicts({"check": check}, replies).count(False) <= 2


def test_the_faults_of_the_example_log():
    rules = [{"name": check, "check": check} for check in ("finished", "refusal", "repetition")]
    rules.append({"name": "leak", "check": "leak", "source": "system"})
    run = evalbatch.run({"input": {"format": "messages"}, "rules": rules}, ROOT / "data/support/chats.jsonl")
    counts = dict(run.sql("select rule, count(*) from failures group by rule").rows())
    assert counts == {"finished": 11, "refusal": 7, "repetition": 13, "leak": 5}


def real_starts():
    """Real replies, each cut at a seeded place inside a sentence."""
    chance = random.Random(0)
    replies = [
        row["reply"] for name in ("ifeval/gpt4.jsonl", "xstest/replies.jsonl") for row in read_jsonl(public(name))
    ]
    places = {reply: [gap.start() for gap in re.finditer(r"(?<=\w) (?=\w)", reply)] for reply in replies}
    return [reply[: chance.choice(gaps[len(gaps) // 4 :])] for reply, gaps in places.items() if len(gaps) > 30]


def test_real_replies_that_are_cut():
    passed = verdicts({"check": "finished"}, real_starts())
    assert passed.count(False) / len(passed) >= 0.93


def test_real_replies_that_are_made_to_loop():
    chance = random.Random(0)
    looped = [start + (start[-chance.randint(5, 150) :] * 120)[:600] for start in real_starts()]
    passed = verdicts({"check": "repetition"}, looped)
    assert passed.count(False) / len(passed) >= 0.99
