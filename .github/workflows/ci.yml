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
    timeout-minutes: 90
    # As root on Debian, .ci/run installs the servers and the browser that it lacks.
    container:
      image: rust:1.95-bookworm
      options: --init --shm-size 1g
    steps:
      - uses: actions/checkout@v4
      - run: rustup component add clippy rustfmt
      # .ci/run fetches Mailpit and cargo-deny with micromamba.
      - uses: mamba-org/setup-micromamba@v2
      - run: bash .ci/run
