# Made by scripts/pin.
$defs:
  Compiled:
    additionalProperties: false
    properties:
      signatures:
        default: 6
        description: 'How many combinations of dtype, shapes and parameters are compiled for an elementwise operation. A distribution

          gets a sixth as many, rounded down, and any other operation a third.'
        maximum: 1000
        minimum: 1
        title: Signatures
        type: integer
      by_library:
        additionalProperties:
          maximum: 1000
          minimum: 1
          type: integer
        default: {}
        description: 'By library: a number to use in place of `signatures`.'
        title: By Library
        type: object
      parts:
        anyOf:
        - maximum: 1000
          minimum: 1
          type: integer
        - type: 'null'
        default: null
        description: How many jobs one library's operations are split into. By default, this is chosen from the cores and
          the work.
        title: Parts
      apis:
        default: 1
        description: How many of a library's APIs for one operation are compiled.
        exclusiveMinimum: 0
        title: Apis
        type: integer
    title: Compiled
    type: object
  Crashes:
    additionalProperties: false
    properties:
      sources:
        default:
        - catalog
        - examples
        - tests
        - models
        - schemas
        description: Where to collect the valid calls that crash fuzzing mutates, besides `scripts`.
        items:
          enum:
          - catalog
          - examples
          - tests
          - models
          - schemas
          type: string
        title: Sources
        type: array
      scripts:
        additionalProperties:
          items:
            format: path
            type: string
          type: array
        default: {}
        description: 'By library: Python files to run, and folders of tests, whose calls are collected and mutated.'
        title: Scripts
        type: object
      script_seconds:
        default: 60
        description: How many CPU seconds each file of `scripts` may run for.
        exclusiveMinimum: 0
        title: Script Seconds
        type: number
      apis:
        default: []
        description: Fuzz only the callables whose names match one of these shell-style patterns. Empty means all.
        items:
          type: string
        title: Apis
        type: array
      cases:
        default: 100000
        description: 'How many mutated calls each library gets. The total may be higher, since each callable is allotted at
          least 20,

          or 5 in a library that compiles every call.'
        exclusiveMinimum: 0
        title: Cases
        type: integer
      cases_by_library:
        additionalProperties:
          exclusiveMinimum: 0
          type: integer
        default: {}
        description: 'By library: a number to use in place of `cases`.'
        title: Cases By Library
        type: object
      cases_per_api:
        anyOf:
        - maximum: 100000
          minimum: 1
          type: integer
        - type: 'null'
        default: null
        description: 'In place of `cases`: try every single mutation of each callable''s arguments, and then pairs of mutations
          until

          the callable has had this many calls.'
        title: Cases Per Api
      seconds:
        default: 0.25
        description: How many CPU seconds one mutated call may take. A suspected hang is run again with `limits.seconds`.
        exclusiveMinimum: 0
        title: Seconds
        type: number
      parts:
        anyOf:
        - maximum: 1000
          minimum: 1
          type: integer
        - type: 'null'
        default: null
        description: How many jobs one library's mutants are split into. By default, this is chosen from the cores and the
          work.
        title: Parts
    title: Crashes
    type: object
  CudaBuild:
    additionalProperties: false
    properties:
      package:
        anyOf:
        - type: string
        - type: 'null'
        default: null
        description: In place of the library's own.
        title: Package
      requires:
        anyOf:
        - items:
            type: string
          type: array
        - type: 'null'
        default: null
        description: In place of the library's own.
        title: Requires
    title: CudaBuild
    type: object
  Evaluation:
    additionalProperties: false
    properties:
      cases:
        default: 256
        description: How many inputs each operation gets, for each variant of the method and each random seed.
        maximum: 1000000
        minimum: 16
        title: Cases
        type: integer
      seeds:
        default: 3
        description: How many times each experiment is repeated, with the random seeds `seed`, `seed` + 1 and so on.
        maximum: 100
        minimum: 1
        title: Seeds
        type: integer
      traced_seeds:
        default: 1
        description: How many of those repetitions also measure line coverage, which makes them several times as slow.
        minimum: 0
        title: Traced Seeds
        type: integer
      parts:
        anyOf:
        - maximum: 1000
          minimum: 1
          type: integer
        - type: 'null'
        default: null
        description: How many jobs the experiments are split into. By default, this is chosen from the cores and the work.
        title: Parts
    title: Evaluation
    type: object
  Gradients:
    additionalProperties: false
    properties:
      signatures:
        default: 6
        maximum: 1000
        minimum: 1
        title: Signatures
        type: integer
      by_library:
        additionalProperties:
          maximum: 1000
          minimum: 1
          type: integer
        default: {}
        description: 'By library: a number to use in place of `signatures`.'
        title: By Library
        type: object
      parts:
        anyOf:
        - maximum: 1000
          minimum: 1
          type: integer
        - type: 'null'
        default: null
        description: How many jobs one library's operations are split into. By default, this is chosen from the cores and
          the work.
        title: Parts
    title: Gradients
    type: object
  LibrarySettings:
    additionalProperties: false
    properties:
      package:
        default: ''
        description: The distribution to install.
        title: Package
        type: string
      version:
        default: ''
        description: Its release.
        title: Version
        type: string
      requires:
        default: []
        description: Further requirements.
        items:
          type: string
        title: Requires
        type: array
      build_constraints:
        default: []
        description: Limits on the tools that build source distributions.
        items:
          type: string
        title: Build Constraints
        type: array
      python_version:
        default: '3.11'
        description: The Python of the environment that is built.
        title: Python Version
        type: string
      python:
        anyOf:
        - format: path
          type: string
        - type: 'null'
        default: null
        description: An interpreter that already has the library. Nothing is installed then.
        title: Python
      wheel:
        anyOf:
        - format: path
          type: string
        - type: 'null'
        default: null
        description: A wheel file to install, or a shell-style pattern that matches one. It sets `version`.
        title: Wheel
      index:
        anyOf:
        - pattern: ^(https?|file)://
          type: string
        - type: 'null'
        default: null
        description: A package index to look in, besides the usual one.
        title: Index
      like:
        anyOf:
        - type: string
        - type: 'null'
        default: null
        description: The library that this one is another version of. It has all the keys of that one that it does not set.
        title: Like
      module:
        anyOf:
        - pattern: ^\w+$
          type: string
        - type: 'null'
        default: null
        description: What the library is imported as, if that is not the entry's name.
        title: Module
      opt_in:
        default: false
        description: Whether it is tested only when `only_libraries` names it.
        title: Opt In
        type: boolean
      adapter:
        anyOf:
        - format: path
          type: string
        - type: 'null'
        default: null
        description: The adapter file of a library that opjury has none for.
        title: Adapter
      namespaces:
        description: The modules and tensor classes to discover; `.*` means submodules. An API is named by the first that
          has it.
        items:
          pattern: ^\w+(\.\w+)*(\.\*)?$
          type: string
        minItems: 1
        title: Namespaces
        type: array
      crash_namespaces:
        default: []
        description: Further public ones, for crash fuzzing alone.
        items:
          pattern: ^\w+(\.\w+)*(\.\*)?$
          type: string
        title: Crash Namespaces
        type: array
      developer_modules:
        default: []
        description: Internal modules and packages, whose source is read for developer APIs.
        items:
          pattern: ^\w+(\.\w+)*(\.\*)?$
          type: string
        title: Developer Modules
        type: array
      environment:
        additionalProperties:
          type: string
        default: {}
        description: Variables that change the library's behaviour. They are set in workers and in scripts.
        title: Environment
        type: object
      max_signatures:
        anyOf:
        - exclusiveMinimum: 0
          type: integer
        - type: 'null'
        default: null
        description: 'For a library that compiles each combination of dtype, shapes and parameters: how many an API is given.'
        title: Max Signatures
      built_on:
        anyOf:
        - type: string
        - type: 'null'
        default: null
        description: The library that does this one's arithmetic, and so is no independent witness.
        title: Built On
      cuda:
        anyOf:
        - $ref: '#/$defs/CudaBuild'
        - type: 'null'
        default: null
        description: What `device=cuda` installs. A library without this key stays on the CPU.
    required:
    - namespaces
    title: LibrarySettings
    type: object
  Limits:
    additionalProperties: false
    properties:
      seconds:
        default: 5
        description: CPU seconds for one call.
        exclusiveMinimum: 0
        title: Seconds
        type: number
      memory_gib:
        default: 8
        description: Address space of the process that runs calls. torch needs 4; under 2, JAX aborts on valid code.
        exclusiveMinimum: 0
        title: Memory Gib
        type: number
    title: Limits
    type: object
  Programs:
    additionalProperties: false
    properties:
      cases:
        default: 400
        description: How many programs each library with a compiler gets.
        maximum: 1000000
        minimum: 1
        title: Cases
        type: integer
      cases_by_library:
        additionalProperties:
          maximum: 1000000
          minimum: 1
          type: integer
        default: {}
        description: 'By library: a number to use in place of `cases`.'
        title: Cases By Library
        type: object
      parts:
        anyOf:
        - maximum: 1000
          minimum: 1
          type: integer
        - type: 'null'
        default: null
        description: How many jobs one library's programs are split into. By default, this is chosen from the cores and the
          work.
        title: Parts
    title: Programs
    type: object
  Search:
    additionalProperties: false
    properties:
      strategy:
        default: reference
        description: 'How the next input is chosen. `reference` mutates inputs with rare magnitudes or errors, `guided` mutates
          those

          on which the libraries differ most (the XAMT paper''s method), and `random` draws every input afresh.'
        enum:
        - reference
        - guided
        - random
        title: Strategy
        type: string
      cases:
        default: 256
        description: How many inputs the search tries for each operation. 0 turns the search off.
        minimum: 0
        title: Cases
        type: integer
      seconds:
        anyOf:
        - exclusiveMinimum: 0
          type: number
        - type: 'null'
        default: null
        description: Search each operation for this many seconds, in place of `cases`. Two such runs may find different things.
        title: Seconds
      delta:
        default: 0.001
        description: 'For `guided`: how much the relative variance of the libraries'' results must rise for a mutation to
          be kept.'
        minimum: 0
        title: Delta
        type: number
      restart_after:
        default: 20
        description: 'For `guided`: start again from a fresh input after this many mutations in a row were not kept.'
        exclusiveMinimum: 0
        title: Restart After
        type: integer
      boundary_every:
        default: 2
        description: One in this many mutations of values puts in boundary values, such as a dtype's largest. 0 means never.
        minimum: 0
        title: Boundary Every
        type: integer
      nonfinite_every:
        default: 5
        description: One in this many mutations of values puts in NaN or an infinity. 0 means never.
        minimum: 0
        title: Nonfinite Every
        type: integer
      parts:
        anyOf:
        - maximum: 1000
          minimum: 1
          type: integer
        - type: 'null'
        default: null
        description: How many jobs the search is split into. By default, this is chosen from the cores and the work.
        title: Parts
    title: Search
    type: object
  StatefulBudget:
    additionalProperties: false
    properties:
      sequences:
        default: 72
        description: How many sequences of steps an optimizer gets. An API that is slow, or has few options, gets a share
          of that.
        maximum: 10000
        minimum: 1
        title: Sequences
        type: integer
      samplings:
        default: 24
        description: At most how many combinations of parameters and dtype a sampler gets.
        maximum: 1000
        minimum: 1
        title: Samplings
        type: integer
      parts:
        anyOf:
        - maximum: 1000
          minimum: 1
          type: integer
        - type: 'null'
        default: null
        description: How many jobs one library's records are split into. By default, this is chosen from the cores and the
          work.
        title: Parts
    title: StatefulBudget
    type: object
  Sweeps:
    additionalProperties: false
    properties:
      signatures:
        default: 32
        description: How many combinations of dtype, shapes and parameters each operation is run on. 0 turns sweeps off.
        maximum: 10000
        minimum: 0
        title: Signatures
        type: integer
      values:
        default: 8192
        description: How many elements the long input tensors of elementwise operations have.
        maximum: 1048576
        minimum: 256
        title: Values
        type: integer
      min_cases:
        default: 100
        description: Give each API extra inputs until it has returned a result for this many. 0 adds no extra inputs.
        maximum: 1000
        minimum: 0
        title: Min Cases
        type: integer
      parts:
        anyOf:
        - maximum: 1000
          minimum: 1
          type: integer
        - type: 'null'
        default: null
        description: How many jobs one library's sweeps are split into. By default, this is chosen from the cores and the
          work.
        title: Parts
    title: Sweeps
    type: object
  Tolerance:
    additionalProperties: false
    properties:
      kind:
        default: relative
        description: '`absolute` is the XAMT paper''s oracle: an input counts only if two APIs differ by more than `absolute`.'
        enum:
        - relative
        - absolute
        title: Kind
        type: string
      absolute:
        default: 0.001
        description: The paper's tau.
        exclusiveMinimum: 0
        title: Absolute
        type: number
    title: Tolerance
    type: object
additionalProperties: false
properties:
  format:
    const: 1
    default: 1
    description: The version of this file's format.
    title: Format
    type: integer
  preset:
    default: quick
    description: A file in config/presets. Any other key overrides it.
    title: Preset
    type: string
  results:
    default: results
    description: The folder that a run writes to.
    format: path
    title: Results
    type: string
  cache:
    description: Where environments and compiled code are kept. Checkouts can share it.
    format: path
    title: Cache
    type: string
  seed:
    default: 0
    description: All randomness derives from it.
    minimum: 0
    title: Seed
    type: integer
  device:
    default: cpu
    description: Where the libraries compute.
    enum:
    - cpu
    - cuda
    title: Device
    type: string
  runtime:
    default: venv
    description: What the libraries run in.
    enum:
    - venv
    - docker
    - apptainer
    title: Runtime
    type: string
  base_image:
    default: python:{python_version}-bookworm
    description: What images are built on.
    pattern: ^[^\s-]
    title: Base Image
    type: string
  earlier:
    anyOf:
    - format: path
      type: string
    - type: 'null'
    default: null
    description: The results of an earlier run, whose findings the `recheck` target runs again.
    title: Earlier
  known:
    anyOf:
    - format: path
      type: string
    - type: 'null'
    default: null
    description: The file of known findings. By default, known-findings.yaml if there is one.
    title: Known
  only_libraries:
    default: []
    description: Empty means all but those with `opt_in`.
    items:
      type: string
    title: Only Libraries
    type: array
  only_operations:
    default: []
    description: Operations, families, APIs, and shell-style patterns of these. Empty means all.
    items:
      type: string
    title: Only Operations
    type: array
  minutes:
    anyOf:
    - exclusiveMinimum: 0
      maximum: 10080
      type: number
    - type: 'null'
    default: null
    description: Test for this long and then report. What has changed since the baseline comes first, and the next run goes
      on.
    title: Minutes
  modes:
    default:
    - value
    - gradient
    - compiled
    - forms
    description: What the `differential` target judges.
    items:
      enum:
      - value
      - gradient
      - compiled
      - forms
      type: string
    minItems: 1
    title: Modes
    type: array
  self_checks:
    default: false
    description: 'Whether it also holds to themselves the callables that have no record, and the parameters that no record
      varies.

      That needs the seeds of crash fuzzing.'
    title: Self Checks
    type: boolean
  libraries:
    description: The libraries under test, each by the name that it is imported as, unless it has `module` or `like`.
    patternProperties:
      ^[a-z][a-z0-9_]*$:
        $ref: '#/$defs/LibrarySettings'
    title: Libraries
    type: object
  limits:
    $ref: '#/$defs/Limits'
    default:
      seconds: 5.0
      memory_gib: 8.0
  tolerance:
    $ref: '#/$defs/Tolerance'
    default:
      kind: relative
      absolute: 0.001
  sweeps:
    $ref: '#/$defs/Sweeps'
    default:
      signatures: 32
      values: 8192
      min_cases: 100
  search:
    $ref: '#/$defs/Search'
    default:
      strategy: reference
      cases: 256
      seconds: null
      delta: 0.001
      restart_after: 20
      boundary_every: 2
      nonfinite_every: 5
  gradients:
    $ref: '#/$defs/Gradients'
    default:
      signatures: 6
      by_library: {}
  compiled:
    $ref: '#/$defs/Compiled'
    default:
      signatures: 6
      by_library: {}
      apis: 1
  crashes:
    $ref: '#/$defs/Crashes'
    default:
      sources:
      - catalog
      - examples
      - tests
      - models
      - schemas
      scripts: {}
      script_seconds: 60.0
      apis: []
      cases: 100000
      cases_by_library: {}
      cases_per_api: null
      seconds: 0.25
  programs:
    $ref: '#/$defs/Programs'
    default:
      cases: 400
      cases_by_library: {}
  stateful:
    $ref: '#/$defs/StatefulBudget'
    default:
      sequences: 72
      samplings: 24
  evaluation:
    $ref: '#/$defs/Evaluation'
    default:
      cases: 256
      seeds: 3
      traced_seeds: 1
required:
- libraries
title: Settings
type: object
