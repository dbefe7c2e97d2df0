version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errname
    - errorlint
    - gocritic
    - intrange
    - lll
    - misspell
    - nolintlint
    - predeclared
    - revive
    - thelper
    - unconvert
    - unparam
    - usetesting
    - wastedassign
  settings:
    gocritic:
      disabled-checks:
        - dupSubExpr # it fires on the code that cgo generates
    lll:
      line-length: 120
      tab-width: 4
    thelper:
      test:
        begin: false
      benchmark:
        begin: false
      tb:
        begin: false
        name: false
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
