# Databricks notebook source
best = spark.table("main.shop.revenue").orderBy("revenue", ascending=False).first()
dbutils.notebook.exit(f"{best.product} sold best, at {best.revenue}")
