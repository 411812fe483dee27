-- Segment values in which a rule fails more often than in the other rows, by how many failures that adds.
-- Blocked rows do not count towards that, since the rule that blocked them is the one to look at.
with beside as (
    select run, segment, value, rule, rows, failed,
        (sum(failed) over rule_in_segment - failed) / nullif(sum(rows) over rule_in_segment - rows, 0) as rate_elsewhere,
        rows - blocked as n, failed - blocked as k,
        sum(rows - blocked) over rule_in_segment - n as other_n, sum(failed - blocked) over rule_in_segment - k as other_k,
        effective_rows / nullif(rows, 0) as weight, count(*) over (partition by run) as tests
    from tallies
    where segment is not null and rule is not null
    window rule_in_segment as (partition by run, segment, rule)
),
rated as (
    select *, k / n as here, other_k / other_n as there, (k + other_k) / (n + other_n) as pooled
    from beside
    where n > 0 and other_n > 0
)
select run, segment, value, rule, rows, failed, failed / rows as failure_rate, rate_elsewhere,
    round(k - n * there, 1) as extra_failures,
    -- Among many values some are worse by chance, so the bar rises with their number. This is a
    -- likelihood ratio, which unlike a z score stays modest for a value that has only a few rows.
    weight * (
        k * ln(here / pooled) + if(k < n, (n - k) * ln((1 - here) / (1 - pooled)), 0)
        + if(other_k > 0, other_k * ln(there / pooled), 0) + (other_n - other_k) * ln((1 - there) / (1 - pooled))
    ) > 2 + ln(tests) as stands_out
from rated
where here > there and failed / rows > rate_elsewhere
order by run, stands_out desc, extra_failures desc, segment, value, rule;
