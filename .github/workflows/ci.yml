name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          # The newest and the oldest that .ci/run tests. The last one is `python3`.
          python-version: |
            3.14
            3.11
      - run: bash .ci/run
