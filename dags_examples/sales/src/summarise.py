# Databricks notebook source
revenue = spark.sql("SELECT product, sum(amount) AS revenue FROM main.shop.sales GROUP BY product")
revenue.write.mode("overwrite").saveAsTable("main.shop.revenue")
