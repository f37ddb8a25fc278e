"""Run by test_same_as_spark.py, once on each engine. It saves the result of each query."""

import json
import os
import sys
from contextlib import closing
from datetime import timedelta
from pathlib import Path

VIEW = """
    SELECT CAST(timestamp_seconds(1798858800 + id) AS TIMESTAMP) t, date_add(DATE '2027-01-31', int(id)) d,
        int(id + 7) i, id + 10 l, concat('Ab c', id) s, CAST(id + 12.345 AS DECIMAL(10, 3)) m, double(id + 2.5) f,
        if(id = 0, NULL, int(id)) n, string(id + 5) ns, float(id + 1.1) r
    FROM range(2)
"""
EXPRESSIONS = """
    i/2; i div 2; -i%3; pmod(-i,3); m/3; m*m; m+i; m*1.1; m/i; i*1.5; ns>10; f/3; round(f); round(m,2); bround(f);
    round(i,-1); floor(m); ceil(f); floor(f); cast(f as int); cast(m as int); cast(f as decimal(5,0));
    cast(m as decimal(5,2)); cast(' 7 ' as int); string(r); double(r); string(m); power(i,2); sqrt(i); abs(-m);
    sign(m); greatest(i,m); least(i,f); greatest(n,i); nullif(i,7); nvl2(n,m,0); nvl2(i,m,0);
    nvl2(i,d,'9999-12-31'); case when i>1 then d else '9999-12-31' end; coalesce(n,m); coalesce(n,f);
    coalesce(n,l); zeroifnull(m); nanvl(f,0); try_divide(i,0); try_cast(s as int); i in (7,null); n in (1,2);
    n<=>null; concat(s,n); concat_ws('-',s,n,m,f,d); s||i; s||m; s||d; s||f; substr(s,0,2); substr(s,-2);
    left(s,-1); initcap(s); lpad(i,3,'0'); lpad(s,2,'0'); trim(s); split(s,' '); split('a.b','[.]');
    regexp_replace(s,'(b) ','$1_'); regexp_extract(s,'z(.)',1); s rlike 'b c'; s ilike 'ab%'; instr(s,'c');
    locate('c',s); length(s); md5(s); sha2(s,256); sha1(s); hash(s); xxhash64(s); hash(i,s); crc32(s); base64(s);
    format_number(m,3); translate(s,'Ab','x'); datediff(d,'2027-01-01'); d+1; add_months(d,1); last_day(d);
    months_between(d,'2026-11-15'); dayofweek(d); weekday(d); weekofyear(d); quarter(d); date_trunc('week',t);
    date_trunc('month',d); trunc(d,'MM'); date_format(t,'yyyy-MM-dd HH:mm:ss'); date_format(d,'EEE MMM d yy');
    date_format(t,'yyyyMMdd'); to_date('31/01/2027','dd/MM/yyyy'); to_date(t);
    to_timestamp('2027-01-02 03:04','yyyy-MM-dd HH:mm'); unix_timestamp(t); from_unixtime(l); cast(t as bigint);
    cast(l as timestamp); t+interval 1 day; d+interval 1 month; d-interval 1 day; d+interval 1 hour; t-t;
    timestampdiff(HOUR,d,t); timestampadd(DAY,1,t); from_utc_timestamp(t,'Europe/Berlin');
    to_utc_timestamp(t,'Europe/Berlin'); extract(second from t); year(d); next_day(d,'Mon'); make_date(2027,1,i);
    d>'2027-01-05'; t>d; d=t; array(i,m); size(array(n)); array_contains(array(1,n),2); element_at(array(1,2),-1);
    array_join(array(s,null),','); array_join(array(d,d),','); array_distinct(array(2,1,2)); map(s,i)[s];
    from_json('{"a":1}','a int').a; string(i>1); boolean('yes'); int(true); sum(m); avg(m); avg(i); sum(i);
    sum(f); sum(r); count(n); count(distinct n); stddev(i); variance(i); median(i); percentile(i,0.5); max(s);
    min_by(s,i); sort_array(collect_list(n)); sum(m)/sum(i); sum(m)/count(*); count_if(i>7);
    100.0*count(n)/count(*); first(n,true); row_number() over (order by n); lag(i,1,0) over (order by i);
    lag(m,1,0) over (order by i); avg(m) over (); ntile(2) over (order by i); percent_rank() over (order by i);
    rank() over (order by n desc); nvl(n,0); nvl(m,0); ifnull(d,'9999-12-31'); nvl(t,'9999-12-31'); nvl(i,1.5);
    nvl(s,'x'); right(s,-1); left(s,n); right(s,i-6); left(t,13); t||'x'; format_string('%s',t);
    timestampdiff(DAY,t,d); replace(t,' ','_'); trim(t); trim(both 'A' from s); split(t,' ')[0]; instr(t,' ');
    reverse(t); split_part(t,' ',1); regexp_extract(t,'(.*) ',1); substring(s from 2 for 2);
    concat(array(1,2)[0],t); d-interval 90 minutes; t+interval 2 hours; interval 1 hour+d;
    d+interval 1 day-interval 1 second; -m/3; m/-3; i/m; m/f; m/m; m/n; 2/3.0; m/3/7; string(m*2/3+1); string(1+m/(i-1)); string(m/3*100);
    string(round(m/i,2)); nvl(m,0)/3; m::decimal(12,1)/7; cast(m as decimal(38,18))/cast(i as decimal(38,18));
    cast(l*1000000000000 as decimal(38,2))/m; m/sum(m) over (); case when i>7 then m/3 end; weekday(d)+1;
    datediff(day,d,t); format_number(f,0); regexp_replace(s,'(A)(b)','$2$1x');
"""
STATEMENTS = (
    "SELECT x / 3 FROM (SELECT nvl(m, 0) / 7 x FROM v)",
    "WITH a AS (SELECT m / 7 x FROM v), b AS (SELECT x / 3 y FROM a) SELECT y / 9 FROM b",
    "SELECT m / 3, sum(m) / i FROM v GROUP BY m / 3, i HAVING sum(m) / 7 > 1.7635714",
    "SELECT a.m / b.i FROM v a JOIN v b ON a.m / 7 = b.m / 7 AND nvl(a.n, 0) = nvl(b.n, 0)",
    "SELECT (SELECT sum(m) FROM v) / i FROM v",
    "SELECT m /* a / b */ / -- c\n 7 share, '1 / 2' FROM v ORDER BY share / 2",
    "SELECT date(t + INTERVAL 1 HOUR) + INTERVAL 1 DAY FROM v",
    "SELECT x / 7 FROM v LATERAL VIEW explode(array(m)) AS x",
    "SELECT i FROM v WHERE weekday(d) = 6 UNION ALL SELECT i FROM v WHERE i IN (SELECT int(m / 1.5) FROM v)",
)
FRAMES = {
    "quotients": lambda v, sf: v.select(v.m / 3, v.m / v.i, v.f / 3).withColumn(
        "x", sf.lit(1) / sf.expr("1.5")
    ),
    "shares": lambda v, sf: v.groupBy("i").agg(sf.sum("m") / sf.count("*"), sf.sum("m") / 7),
    "nulls": lambda v, sf: v.select(
        sf.nvl("m", sf.lit(0)), sf.ifnull("d", sf.lit("9999-12-31")), sf.zeroifnull("m")
    ),
    "days": lambda v, sf: v.select(sf.weekday("d"), sf.datediff("d", "t"), sf.date_trunc("month", "d")),
    "whole days": lambda v, sf: v.select(sf.timestamp_diff("DAY", "t", "d")),
    "hours": lambda v, sf: v.select(v.d + sf.expr("INTERVAL 1 HOUR"), v.d + timedelta(hours=1), v.d + 1),
    "texts": lambda v, sf: v.select(
        sf.regexp_replace("s", "(b) ", "$1_"), sf.left("s", sf.lit(-1)), sf.trim("t")
    ),
    "arrays": lambda v, sf: v.select(
        sf.array_contains(sf.array("i", "n"), 7), sf.array_contains(sf.array("n"), 1)
    ),
    "join": lambda v, sf: v.select("d", "m").join(v.select("i"), sf.weekday("d") + 1 == sf.col("i")),
    "join on a quotient": lambda v, sf: v.select("m").join(v.select("i"), sf.expr("m / i > 1.7635714")),
}


def as_statement(sql):
    return lambda view, _: view.sparkSession.sql(sql)


def both_ways(sql):
    return lambda view, _: view.sparkSession.sql(f"SELECT {sql} x FROM v").crossJoin(
        view.selectExpr(f"{sql} y")
    )


QUERIES = {
    **{sql: both_ways(sql) for sql in map(str.strip, EXPRESSIONS.split(";")[:-1])},
    **{sql: as_statement(sql) for sql in STATEMENTS},
    **FRAMES,
}


def result_of(query, view):
    from pyspark.sql import functions

    try:
        frame = query(view, functions)
        return {
            "types": [each.dataType.simpleString() for each in frame.schema],
            "rows": sorted(repr(tuple(row)) for row in frame.collect()),
        }
    except Exception as error:
        return {"error": str(error)}


def save_results(spark):
    spark.sql(VIEW).createOrReplaceTempView("v")
    results = {name: result_of(query, spark.table("v")) for name, query in QUERIES.items()}
    Path("results.json").write_text(json.dumps(results))


if __name__ == "__main__":
    if sys.argv[1] == "spark":
        from pyspark.sql import SparkSession

        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        settings = {
            "spark.ui.enabled": False,
            "spark.sql.session.timeZone": "UTC",
            "spark.sql.shuffle.partitions": 1,
        }
        save_results(SparkSession.builder.master("local[1]").config(map=settings).getOrCreate())
    else:
        from airflow_lakeflow_triggers.jobs.runtime.runtime import Runtime
        from airflow_lakeflow_triggers.jobs.runtime.warehouse import INITIAL_CATALOG

        settings = {"warehouse": os.getcwd(), "remote": None, "conf": {INITIAL_CATALOG: "main"}, "tables": {}}
        runtime = Runtime(None, {"widgets": {}, "locations": {}, "spark": settings})
        with closing(runtime.sessions):
            save_results(runtime.spark)
