name: Gimbal
description: Compares a pull request with its base on a modelled machine, over random layouts, and fails on a regression.

inputs:
  build:
    description: Shell commands that build the program with $CC or $CXX.
    required: true
  run:
    description: The command to measure, from the folder that was built. No shell runs it.
    required: true
  fail-if-slower:
    description: Fail on a significant slowdown of more than this many percent. Empty never fails.
    default: "2"
  base:
    description: The revision to compare with. By default, the one that the pull request is merged into.
    default: ""
  working-directory:
    description: The folder to build in a copy of.
    default: "."
  input:
    description: A file for the program's standard input, relative to the working directory.
    default: ""
  compiler:
    description: The C compiler. The C++ compiler follows it.
    default: "gcc"
  flags:
    description: Given to the build as CFLAGS and CXXFLAGS.
    default: "-O2"
  target:
    description: x86_64, ppc64le or ppc.
    default: "x86_64"
  engine:
    description: qemu or unicorn. By default qemu, or unicorn where no QEMU has plugins.
    default: ""
  cpu:
    description: A preset of the model, or a machine file. By default, Gimbal's.
    default: ""
  metric:
    description: The model's counter that the verdict rests on.
    default: "cycles"
  runs:
    description: Runs of each revision, each with its own layout.
    default: "20"
  seed:
    description: Fixes the layouts.
    default: "1"

outputs:
  verdict:
    description: faster, slower, equivalent or inconclusive.
    value: ${{ steps.compare.outputs.verdict }}
  ratio:
    description: The change's metric divided by the base's.
    value: ${{ steps.compare.outputs.ratio }}
  results:
    description: A folder with summary.md, analysis.json, index.html and every run.
    value: ${{ steps.compare.outputs.results }}

# Inputs reach the scripts as variables, never as text of a command.
runs:
  using: composite
  steps:
    - id: version
      shell: bash
      run: '"$GITHUB_ACTION_PATH/install" --key >>"$GITHUB_OUTPUT"'
    - uses: actions/cache@v4
      with:
        path: ~/.cache/gimbal-action
        key: ${{ steps.version.outputs.key }}
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/install"'
      env:
        INPUT_TARGET: ${{ inputs.target }}
    - id: compare
      shell: bash
      run: 'PATH=$HOME/.cache/gimbal-action:$PATH "$GITHUB_ACTION_PATH/compare"'
      env:
        INPUT_BUILD: ${{ inputs.build }}
        INPUT_RUN: ${{ inputs.run }}
        INPUT_FAIL_IF_SLOWER: ${{ inputs.fail-if-slower }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_WORKING_DIRECTORY: ${{ inputs.working-directory }}
        INPUT_INPUT: ${{ inputs.input }}
        INPUT_COMPILER: ${{ inputs.compiler }}
        INPUT_FLAGS: ${{ inputs.flags }}
        INPUT_TARGET: ${{ inputs.target }}
        INPUT_ENGINE: ${{ inputs.engine }}
        INPUT_CPU: ${{ inputs.cpu }}
        INPUT_METRIC: ${{ inputs.metric }}
        INPUT_RUNS: ${{ inputs.runs }}
        INPUT_SEED: ${{ inputs.seed }}
