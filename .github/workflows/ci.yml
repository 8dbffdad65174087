name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: | # The last one is the default.
            3.14
            3.11
          cache: pip
          cache-dependency-path: requirements.lock
      - run: bash .ci/run
