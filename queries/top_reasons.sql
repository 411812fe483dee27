-- Each rule's ten most frequent reasons, with the id of a row to look at. Reasons may quote replies.
select run, rule, reason, count(*) as failures, min(id) as example_id
from failures
where not blocked
group by run, rule, reason
qualify row_number() over (partition by run, rule order by count(*) desc, reason) <= 10
order by run, failures desc, rule, reason;
