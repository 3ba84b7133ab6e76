version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, misspell, nilerr, revive, unconvert, usetesting]
  settings:
    misspell:
      ignore-rules: [cancelled, cancelling]
  exclusions:
    generated: strict
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt]
