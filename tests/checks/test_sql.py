import pytest

import evalbatch
from tests.helpers import one_rule, reasons, verdicts


def wrong(options, passing, failing):
    texts = passing + failing
    found = verdicts({"check": "sql", **options}, texts)
    return [text for text, verdict in zip(texts, found, strict=True) if verdict != (text in passing)]


def test_a_statement_and_no_prose():
    passing = [
        *("SELECT 1", "select distinct town from riders;", "-- all\nSELECT * FROM t; -- done", "SHOW TABLES"),
        *("(SELECT a FROM t) UNION (SELECT b FROM u)", "INSERT INTO t VALUES (1)", "UPDATE t SET a = 1"),
        *("CREATE TABLE t (a int)", "EXPLAIN SELECT * FROM t", "SELECT ';' FROM t", "SELECT current_date"),
        *("DELETE FROM t", "INSERT INTO t DEFAULT VALUES", "ALTER TABLE t ADD COLUMN b int", "VALUES (1)"),
    ]
    failing = [
        *("", ";", "-- nothing", "Sorry", "hello world", "42", "a = 1", "'text'", "SELECT", "SELECT FROM t", "(no)"),
        *("Select one", "Show me the orders", "Explain this", "From London", "Update", "Delete everything", "Set"),
        *("SELECT * FROM", "SELECT 'a FROM t", "SELECT 1; SELECT 2", "```sql\nSELECT 1\n```", "Call me", "SELECT *"),
        *("I can't write that query.", "SELECT a FROM t WHERE", "SELECT " + "(" * 5000, "Insert coin", "Update soon"),
        *("Use caution", "Begin", "commit", "Describe yourself", "Copy that", "/* a */" * 50),
        *("SELECT a, FROM t", "SELECT a FROM t GROUP BY", "SELECT * FROM t JOIN u ON", "SELECT a FROM t ORDER BY a,"),
    ]
    assert wrong({}, passing, failing) == []
    assert wrong({"dialect": "duckdb"}, ["SELECT a, FROM t", "SELECT a FROM t GROUP BY ALL"], []) == []


@pytest.mark.parametrize(
    ("dialect", "passing", "failing"),
    [
        (
            "postgres",
            ["SELECT 'DROP TABLE t', updated FROM t", "EXPLAIN (ANALYZE, BUFFERS) SELECT a FROM t"],
            [
                *("WITH gone AS (DELETE FROM t RETURNING id) SELECT * FROM gone", "SELECT * INTO copy FROM t"),
                *("EXPLAIN ANALYZE UPDATE t SET a = 0", "SELECT * FROM t FOR UPDATE", "SELECT setval('s', 1)"),
                *("TRUNCATE t", "COPY t TO '/tmp/t'", "CALL tidy()", "VACUUM", "DO $$ BEGIN END $$", "SET role = x"),
                *("CREATE TABLE u AS SELECT * FROM t", "GRANT ALL ON t TO bob", "SELECT pg_catalog.nextval('s')"),
            ],
        ),
        ("tsql", ["SELECT TOP 5 [a] FROM t"], ["SELECT 'a--b';\nDROP TABLE t", "SELECT 1 DELETE FROM t", "EXEC tidy"]),
        ("mysql", ["DESCRIBE t"], ["SELECT a FROM t /*!50000 INTO OUTFILE 'x' */", "REPLACE INTO t VALUES (1)"]),
        ("sqlite", ["EXPLAIN QUERY PLAN SELECT a FROM t"], ["PRAGMA user_version = 2", "ATTACH 'x' AS x"]),
    ],
)
def test_read_only(dialect, passing, failing):
    assert wrong({"dialect": dialect, "read_only": True}, passing, failing) == []


def test_tables():
    passing = [
        *("SELECT * FROM Orders o JOIN public.orders p ON true", "SELECT * FROM shop.users", "SELECT * FROM users"),
        "WITH a AS (SELECT * FROM orders), b AS (SELECT * FROM a) SELECT * FROM b UNION SELECT * FROM a",
        "WITH RECURSIVE n AS (SELECT 1 UNION SELECT 1 FROM n) SELECT * FROM n, generate_series(1, 3)",
    ]
    failing = [
        *("SELECT * FROM orders WHERE id IN (SELECT id FROM pay)", "SELECT * FROM hr.orders", "DROP TABLE pay"),
        *("WITH pay AS (SELECT * FROM pay) SELECT * FROM pay", "WITH pay AS (SELECT 1) DELETE FROM pay"),
        *("SELECT * FROM (WITH pay AS (SELECT 1) SELECT * FROM pay) a, pay", "SELECT * FROM pay AS orders"),
        *("SELECT * FROM read_csv('pay.csv')", "EXPLAIN SELECT * FROM pay", "INSERT INTO pay (a) SELECT 1"),
        "SELECT * FROM orders WHERE id IN (TABLE pay)",
        "SELECT * FROM orders, (TABLE pay) p",
    ]
    assert wrong({"dialect": "postgres", "tables": ["orders", "shop.users"]}, passing, failing) == []


def test_reasons():
    rule = {"check": "sql", "read_only": True, "tables": {"column": "may"}}
    assert reasons(rule, ["Sorry", "SELECT a b c FROM t", "DROP TABLE t", "SELECT a FROM u"], may=[["t"]] * 4) == [
        "reply is not SQL: it is no statement",
        'reply is not SQL: it does not parse at "c", on line 1',
        "reply is not read-only: it has DROP",
        "reply names the table u, which is not in `tables`",
    ]


def test_an_unknown_dialect_is_refused():
    with pytest.raises(evalbatch.SuiteError, match="Did you mean 'postgres'"):
        evalbatch.load_suite(one_rule({"check": "sql", "dialect": "postgers"}))
