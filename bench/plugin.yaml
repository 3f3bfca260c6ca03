plugins:
  - ./plugin.ts
