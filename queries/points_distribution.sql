-- How many rows got each score.
select run, points, max_points, count(*) as rows, count(*) / sum(count(*)) over (partition by run) as share
from results
group by run, points, max_points
order by run, points desc, max_points desc;
