-- One grader may make several checks. Each has a row, and a score has its value on its own scale.
DROP VIEW all_grades;
CREATE VIEW all_grades AS
SELECT run_id, ran_at, variant, case_id, trial, purpose, outcome,
       json_extract(grade, '$.check') AS check_name,
       json_extract(grade, '$.label') AS label,
       json_extract(grade, '$.score') AS score,
       json_extract(grade, '$.explanation') AS explanation,
       json_extract(grade, '$.graded_by') AS graded_by,
       trial_id,
       round(coalesce(json_extract(grade, '$.scale[0]'), 0) * (1 - json_extract(grade, '$.score'))
           + coalesce(json_extract(grade, '$.scale[1]'), 1) * json_extract(grade, '$.score'), 10)
           AS value
FROM (
    SELECT o.run_id, t.ran_at, t.variant, t.case_id, t.trial, o.purpose, o.outcome,
           t.id AS trial_id, coalesce(part.value, g.body) AS grade
    FROM outcomes o JOIN trials t ON t.id = o.trial_id
    LEFT JOIN grades g
           ON g.trial_id = t.id AND g.grader IN (SELECT value FROM json_each(o.graders))
    LEFT JOIN json_each(g.body, '$.parts') part
);
