-- Segment values in which a rule fails more often than in the other rows, by how many failures that adds.
-- Blocked rows are left out, since the rule that blocked them is the one to look at.
with own as (
    select run, segment, value, rule, rows - blocked as rows, failed - blocked as failed,
        effective_rows / nullif(rows, 0) as weight
    from tallies
    where segment is not null and rule is not null
),
beside as (
    select *, sum(rows) over rule_in_segment - rows as other_rows, sum(failed) over rule_in_segment - failed as other_failed,
        count(*) over (partition by run) as tests
    from own
    window rule_in_segment as (partition by run, segment, rule)
),
rated as (
    select *, failed / rows as failure_rate, other_failed / other_rows as rate_elsewhere,
        (failed + other_failed) / (rows + other_rows) as pooled
    from beside
    where rows > 0 and other_rows > 0
)
select run, segment, value, rule, rows, failed, failure_rate, rate_elsewhere,
    round(failed - rows * rate_elsewhere, 1) as extra_failures,
    -- Among many values some are worse by chance, so the bar rises with their number. This is a
    -- likelihood ratio, which unlike a z score stays modest for a value that has only a few rows.
    weight * (
        failed * ln(failure_rate / pooled)
        + if(failed < rows, (rows - failed) * ln((1 - failure_rate) / (1 - pooled)), 0)
        + if(other_failed > 0, other_failed * ln(rate_elsewhere / pooled), 0)
        + (other_rows - other_failed) * ln((1 - rate_elsewhere) / (1 - pooled))
    ) > 2 + ln(tests) as stands_out
from rated
where failure_rate > rate_elsewhere
order by run, stands_out desc, extra_failures desc, segment, value, rule;
