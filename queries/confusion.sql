-- What was expected against what came, for each `equals` rule that takes its value from a column.
-- `got` is null where there was nothing to compare: no reply, no JSON, or no such field.
select run, rule, expected, got, count(*) as rows,
    count(*) / sum(count(*)) over (partition by run, rule, expected) as share_of_expected
from labels
group by run, rule, expected, got
order by run, rule, expected, rows desc, got;
