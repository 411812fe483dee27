-- Pairs of rules that fail on the same row. Blocked failures are left out: they fail together by design.
with firsts as (select run, rules, unnest(rules) as rule from failed_rules),
totals as (select run, rule, count(*) as failed from firsts group by all),
pairs as (select run, rule, unnest(rules) as other_rule from firsts)
select run, rule, other_rule, count(*) as both_failed,
    count(*) / any_value(failed) as share_of_rule_failures
from pairs join totals using (run, rule)
where rule < other_rule
group by run, rule, other_rule
order by run, both_failed desc, rule, other_rule;
