version: "2"

run:
  build-tags: [soak, northwind]
  allow-parallel-runners: true

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck and unused
  enable: [errorlint, gocritic, misspell, revive, unparam]
  settings:
    errcheck:
      exclude-functions:
        - (*github.com/pgsteel/pgsteel/internal/steeltest.Session).ExpectError # It returns the error that it has checked.

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
