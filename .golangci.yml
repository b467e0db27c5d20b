version: "2"

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - misspell
    - nilnesserr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
    - zerologlint

  settings:
    # Imports run one way: cmd → actors → router, writer → planner → view.
    depguard:
      rules:
        router:
          files: ["**/router/**", "!$test"]
          deny:
            - pkg: github.com/actorview/actorview/actors
              desc: actors imports router
            - pkg: github.com/actorview/actorview/writer
              desc: router and writer meet only in actors
        writer:
          files: ["**/writer/**", "!$test"]
          deny:
            - pkg: github.com/actorview/actorview/actors
              desc: actors imports writer
            - pkg: github.com/actorview/actorview/router
              desc: router and writer meet only in actors
        below-router-and-writer:
          files: ["**/planner/**", "**/view/**", "!$test"]
          deny:
            - pkg: github.com/actorview/actorview/actors
              desc: imports run from actors down to view
            - pkg: github.com/actorview/actorview/router
              desc: imports run from router down to view
            - pkg: github.com/actorview/actorview/writer
              desc: imports run from writer down to view
        planner-does-no-io:
          files: ["**/planner/**", "!$test"]
          deny:
            - pkg: go.mongodb.org/mongo-driver/v2/mongo
              desc: planner does no I/O; it needs only bson
            - pkg: net
              desc: planner does no I/O
            - pkg: os
              desc: planner does no I/O
        view-stays-light:
          files: ["**/view/**", "!$test"]
          deny:
            - pkg: github.com/actorview/actorview/planner
              desc: planner imports view
            - pkg: github.com/asynkron/protoactor-go
              desc: an application that only reads links no actor code
    errcheck:
      exclude-functions:
        - (*go.mongodb.org/mongo-driver/v2/mongo.Cursor).Close
        - (*go.mongodb.org/mongo-driver/v2/mongo.ChangeStream).Close
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments:
            - allowTypesBefore: "*testing.T,*testing.B,testing.TB,*rapid.T"
        - name: context-keys-type
        - name: dot-imports
        - name: error-return
        - name: error-strings
        - name: errorf
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: time-equal
        - name: unreachable-code
        - name: var-declaration
        - name: var-naming

  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/actorview/actorview

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
