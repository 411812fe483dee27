-- Ids that more than one row has. Every copy is scored, so overlapping exports weigh such rows twice.
select run, id, count(*) as rows, count(distinct reply) as different_replies,
    min(source_file || ':' || source_line, 5) as found_at
from results
group by run, id
having count(*) > 1
order by run, rows desc, id;
