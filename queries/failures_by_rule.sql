-- A row per rule, in the suite's order. `rows` counts those that the rule applies to.
-- Failures split into wrong, blocked by an earlier rule, and no reply. `low` to `high` is the 95% interval.
select run, rule, rows, passed, failed, wrong, blocked, no_reply, not_applicable, pass_rate, low, high
from tallies
where segment is null and rule is not null
order by run, position;
