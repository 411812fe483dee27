-- Cases that passed on some of their repeats and not on others, with the rules that flip.
select run, case_id,
    any_value(runs) filter (rule is null) as runs,
    any_value(passes) filter (rule is null) as passes,
    any_value(passes / runs) filter (rule is null) as pass_rate,
    coalesce(list(rule order by rule) filter (rule is not null), []) as rules
from cases
where passes > 0 and passes < runs
group by run, case_id
having count_if(rule is null) > 0
order by run, pass_rate, case_id;
