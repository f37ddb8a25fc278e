spark:
  warehouse: data/warehouse
locations:
  /Volumes/main/shop/landing: data/landing
