-- A row per rule and segment value, with the columns of failures_by_rule.
select run, segment, value, rule, rows, passed, failed, wrong, blocked, no_reply, not_applicable, pass_rate, low, high
from tallies
where segment is not null and rule is not null
order by run, segment, value, position;
