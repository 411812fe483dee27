"""Figures as summaries, answers from passages and descriptions from data write them. Every text here is invented."""

import json

import pytest

from tests.helpers import one_rule, reasons, run_records

CAFE = json.dumps(
    {
        "name": "Cafe 88",
        "address": "1420 Harbour St, Ste 3",
        "hours": {"Monday": "0:0-0:0", "Tuesday": "7:30-15:0", "Friday": "11:0-21:30", "Saturday": "17:0-0:0"},
        "business_stars": 4.5,
        "reviews": [
            {"stars": 5.0, "date": "2021-06-14 19:42:07", "text": "Waited forty minutes.\nWorth $12!"},
            {"stars": 2.0, "date": "2019-11-02 08:15:30", "text": "Half a dozen rolls took an hour."},
        ],
    }
)
# For each source, replies with the first figure that it does not support.
CASES = {
    CAFE: {
        "Cafe 88, at 1420 Harbour St, Suite 3, has 4.5 out of 5 stars.": None, "It is rated 4.5/5.": None,
        "A 4.5-star cafe, on a 5-point scale.": None, "On a scale of 1 to 5, it has 4.5.": None,
        "Open 7:30 AM to 3:00 PM, 11am-9:30pm, and 5 p.m. to 12 a.m.": None, "Open 11 to 9:30 PM, or 7.30am-3pm.": None,
        "Open 07:30-15:00, and from 5 to midnight.": None, "It shuts at 9:30.": None, "It shuts at 09:30.": "09:30",
        "Open 24 hours on Monday, and seven days a week.": None, "Open 6 days a week.": None, "Open until 10 PM.": "10",
        "Open from 2 PM.": "2", "Open until 7:30 PM.": "7:30", "Two reviewers gave five stars and 2 stars.": None,
        "One gave it four stars.": "four", "A guest waited 40 minutes in June 2021.": None, "It took 40 days.": "40",
        "In 2019 guests waited 1 hour for 6 rolls.": None, "It has 2019 seats.": "2019", "It opened in 2015.": "2015",
        "On June 14, 2021, or the 14th, at 7:42 PM.": None, "On June 15.": "15", "It seats 42.": "42",
        "It costs $12, or twelve dollars.": None, "It is 12% cheaper.": "12", "It costs €12.": "€12",
        "It has 14 tables.": "14", "It has 4 stars.": "4",
    },
    "Some 1,237 people, a third of them aged 18-24, marched on Jan. 9. The £1.2million plan of the 1990s took two "
    "weeks, and cost 6.48 per cent more. He came third, 23 years after the 2007-08 season, and ran 100 miles.": {
        "Here is a summary in 60 words:\nAbout 1,200 people marched on 9 January.": None, "1,200 people came.": "1,200",
        "More than 1,200 came, or over 1,000. (Word count: 8)": None, "Nearly 1,300 came.": "1,300",
        "A summary in under 90 words. They came.": None, "The plan has 90 words.": "90",
        "Over 1,300 came.": "1,300", "About 1,000 came.": "1,000", "Some 33% were 18 to 24 years old.": None,
        "It cost £1.2m, or 1.2 million pounds, or £1,200,000.": None, "It cost £1.2 billion.": "£1.2 billion",
        "It cost £1 million.": "£1 million", "It rose 6.5%.": None, "It rose 6%.": "6", "It rose 6.4%.": "6.4",
        "The plan of the '90s took 14 days.": None, "It took three weeks.": "three", "In the 1980s.": "1980",
        "He was 3rd, over two decades after 2007-2008.": None, "He won 3 medals.": "3", "It took 9 days.": "9",
        "He ran 161 km.": None, "He ran 100 km.": "100", "One day, the two men hope to win.": None,
        "Forty people were hurt.": "Forty", "On January 9, 2016.": "2016", "Two million people came.": "Two million",
    },
    "passage 1: 1. Heat to 350 degrees F.2. Add 1 1/2 cups of flour and half a cup of milk.\n\n"
    "passage 2: Bake for twenty-five to thirty minutes. Tins cost $4 to 6 each. Rest it 10 -15 minutes.": {
        "Here are 4 steps:\n1. Heat to 350°F (Passage 1).\n2. Add 1.5 cups and 1/2 cup.\n3. Bake.\n4. Rest.": None,
        "Do this: 1) heat, 2) mix, and 3) bake for 25-30 minutes.": None, "Step 7: Rest it for 15 minutes.": None,
        "Passages 1, 2 and 3 do not say.": None, "**Tin 3:** costs $6.": None, "Bake for half an hour.": None,
        "Bake for 25-35 minutes.": "35", "Bake for 25 hours.": "25", "Add 5 cups.": "5", "Add 3/4 cup.": "3/4",
        "It is 7. Then bake.": "7", "It keeps (Source 2 says 90 days).": "90", "9 out of 10 bakers agree.": "9",
    },
    "Seats are $120 and bags $35.50. Meals are $9. Tax is 8%. There are three guests. The change was -40.": {
        "$120 + $35.50 = $155.50": None, "You owe $164.50: $120, $35.50 and $9.": None, "You owe $155.50.": "$155.50",
        "Three guests at $120 is $360, and with $9 it is $369.": None, "8% of $120 is $9.60.": None,
        "Four guests at $120 is $480.": "$480", "$120 and 8% make $128.": "$128", "$120 makes $240.": "$240",
        "$120 less $35.50 is 84.5 days.": "84.5", "$120 less $35.50 is €84.50.": "€84.50",
        "$120 and $50 make $170.": "$50", "It fell by 40.": None, "It rose by 40.": "40", "You owe $3.": "$3",
    },
    "Here are 5 tips. On March 3, 25 were sold for30 days, with 2 cups/500 ml or 1-1/2 inches. It&#8217;s 3,5 kg. "
    "Pay by gift_card_7091239. We serve $2-3 million, from 10-20K riders, 24/7.": {
        "All 5 tips sold 25 units in 30 days.": None, "Use 500 ml and 1.5 inches, or 3.5 kg.": None,
        "It is 8217.": "8217",
        "The card ending in 1239.": None, "It has 1239.": "1239", "It is $2.": "$2", "It is $3M.": None,
        "At least 10,000 riders, 24 hours a day.": None, "It has 10 riders.": "10",
    },
    "Sent Sat, 14 Mar 2026 09:45:07.250 +0200, and read on June 3, 2027. It holds 2 liters. Rated 3 stars.": {
        "On March 14, 2026, at 9:45.": None, "Her 2027 remarks, in 2026.": None, "We have 2027 users.": "2027",
        "It costs $2026.": "$2026", "It is 250.": "250", "It is 200.": "200", "It holds three liters.": "three",
        "It holds 2,000 ml, and has 3 out of 4 stars.": None,
    },
    "town,bikes,docks\nLeeds,230,288\nIn all we have 1,200 bikes and 80K riders.": {
        "Leeds has 288 docks.": None, "It has 230,288.": "230,288", "There are 200 bikes.": "200",
        "There are 80,000 riders, or eighty thousand.": None, "There are 80 riders.": "80",
    },
    "Booked 2026-03-14T09:45:07+02:00 on HAT123, version 1.2.3, share 0.30000000000000004, id 9007199254740993": {
        "At 2026-03-14 09:45, on flight 123.": None, "At 2026-03-14 10:45.": "2026-03-14 10:45", "Version 1.2.3": None,
        "Version 1.2.4": "1.2.4", "It is 0.3, or 30%.": None, "Id 9007199254740992": "9007199254740992",
        "On 3/14, or 14-03-2026, or 14 de marzo de 2026.": None, "It is 2 hours late.": "2", "In 2026.": None,
    },
    "His two sons and 17 clients roast it at 165F, chill it to 4°C, and turn it 90 degrees. Add 500mg, or 44lb.": {
        "It took two weeks.": "two", "He got 17 years.": "17", "He has 2 sons.": None, "Add 500 g.": "500",
        "Roast at 165°F (74°C).": None, "Roast at 165°F (60°C).": "60", "Roast at 165°C.": "165",
        "Chill to 39 degrees Fahrenheit, or 4 degrees.": None, "Turn it 90°.": None, "Add 20 kg.": None,
        "Add 44 kg.": "44",
    },
    "He got two-and-a-half years in 2014/15, a century after the law. Rest for an hour. Then go.": {
        "He got 2.5 years, or 30 months.": None, "He got two years.": "two", "Rest for 60 minutes.": None,
        "In 2014-2015, 100 years on.": None, "In 2016.": "2016", "He was jailed. (98 words)": None,
        "He was jailed.\nThis summary is 98 words long.": None, "In summary, you must write 500 words.": "500",
    },
    "Bookings B-472 and (B-9) are paid. Masks against covid.": {
        "B-472 and B-9 are paid.": None, "B-473 is paid.": "473", "**B-47** is paid.": "47",
        "COVID-19, SHA-256 and GPT-4 are names.": None, "COVID-19 hit B-8.": "8", "It costs $472.": "$472",
    },
}  # fmt: skip


def test_the_first_figure_that_is_not_supported():
    records = [{"reply": reply, "source": source} for source, replies in CASES.items() for reply in replies]
    run = run_records(one_rule({"check": "grounded", "source": {"column": "source"}}), records)
    found = dict(run.sql("select reply, found from results left join failure_details using (id)").rows())
    expected = {reply: figure for replies in CASES.values() for reply, figure in replies.items()}
    assert {reply: figure for reply, figure in found.items() if figure != expected[reply]} == {}
    assert len(found) == len(expected)


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("It takes 21 days.", "21 days, which is not in the source; near it the source has 30 days and two weeks"),
        ("It is due on May 3.", "May 3, which is not in the source; near it the source has 2026-05-02"),
        ("It costs $9.", "$9, which is not in the source; near it the source has $8.50"),
        ("It costs $30.", "$30, which is not in the source; near it the source has 30 days and $8.50"),
    ],
)
def test_the_reason_has_the_sources_nearest_figures(reply, reason):
    rule = {"check": "grounded", "source": "From 2026-05-02 it takes two weeks, or 30 days, for $8.50."}
    assert reasons(rule, [reply]) == [f"reply has the number {reason}"]


def test_a_user_may_ask_for_a_date_by_its_neighbour():
    cases = [
        ("user", "Make it the next day.", "It is now June 1.", True),
        ("user", "Make it a day later.", "It is now 2024-06-01.", True),
        ("user", "Make it a day earlier.", "It is now May 30, 2024.", True),
        ("user", "Make it the next day.", "It is now May 30.", False),
        ("user", "Make it the next day.", "It is now June 2.", False),
        ("user", "Make it the next day.", "It is now June 1, 2025.", False),
        ("user", "Make it the next day.", "It is now February 30.", False),
        ("user", "Move it.", "It is now June 1.", False),
        ("system", "Bags come the next day.", "It is now June 1.", False),
    ]
    records = []
    for role, request, reply, _ in cases:
        turns = [("user", "I fly on 2024-05-31."), (role, request), ("assistant", reply)]
        records.append({"messages": [{"role": who, "content": text} for who, text in turns]})
    suite = one_rule({"check": "grounded", "source": "conversation"}, input={"format": "messages"})
    found = run_records(suite, records).sql("select rule_r from results")
    assert found["rule_r"].to_list() == [case[-1] for case in cases]
