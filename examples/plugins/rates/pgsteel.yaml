plugins:
  - package: ./rates.ts
    options: { file: ./rates.json }
    permissions: { read: [./rates.json] }
