CREATE OR REFRESH STREAMING TABLE raw_sales
AS SELECT * FROM STREAM read_files('/Volumes/main/shop/landing', format => 'json');

CREATE OR REFRESH MATERIALIZED VIEW sales (CONSTRAINT paid EXPECT (amount > 0) ON VIOLATION DROP ROW)
AS SELECT product, CAST(amount AS INT) AS amount FROM raw_sales;
