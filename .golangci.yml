version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, misspell, unconvert, usestdlibvars, wastedassign]
  settings:
    misspell:
      ignore-rules: [mosquitto]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-same-issues: 0
