# It needs no permission. After changing its imports, run `pgsteel plugin lock --config pgsteel.yaml`.
plugins:
  - ./iban.ts
