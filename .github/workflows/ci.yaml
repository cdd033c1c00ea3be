name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          cache: false
      - uses: actions/cache@v4
        with:
          path: ${{ runner.temp }}/cache
          key: check-${{ hashFiles('go.sum', 'Makefile', 'internal/lab/toolchain/*.sum') }}
          restore-keys: check-
      - name: Run .ci/run, as root for the real nodes
        env:
          TESTS: ${{ github.event_name == 'pull_request' && 'test' || 'test-all' }}
        run: |
          cache=$RUNNER_TEMP/cache
          git config --file "$RUNNER_TEMP/gitconfig" safe.directory "$PWD"
          sudo env "PATH=$PATH" "XDG_CACHE_HOME=$cache" "GOMODCACHE=$cache/modules" "GIT_CONFIG_GLOBAL=$RUNNER_TEMP/gitconfig" .ci/run "$TESTS"
          sudo chown -R "$USER" "$cache"
