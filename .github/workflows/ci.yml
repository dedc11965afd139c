name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - name: Install the tools that the checks call
        run: |
          sudo apt-get update
          sudo apt-get install -y abigail-tools clang cmake libclang-dev pkg-config valgrind
      - run: .ci/run
