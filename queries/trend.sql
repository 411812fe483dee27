-- Pass rates over several runs, oldest first, with the change since the suite's run before. A null rule is whole rows.
select suite, run, started_at, rule, tallies.rows, passed, failed, pass_rate, low, high,
    pass_rate - lag(pass_rate) over (partition by suite, rule order by started_at) as change
from tallies join runs using (run)
where segment is null
order by suite, started_at, position;
