# Copy this to .github/workflows/ in your repository. Pull requests run your pytest suite as it is. At night
# the same suite fuzzes, on a corpus that is kept from one night to the next.
name: lastbit
on:
  pull_request:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
permissions:
  contents: read
concurrency: lastbit-${{ github.ref }}
env:
  FUZZ_SECONDS: 300 # For each check.
  TESTS: tests
  REQUIREMENTS: requirements.txt # It must bring lastbit and pytest.
jobs:
  check:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-24.04 # Or your GPU runner's label, here and for fuzz.
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.12", cache: pip}
      - run: pip install -r "$REQUIREMENTS"
      - run: pytest "$TESTS" --lastbit-html=lastbit.html
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: |
            lastbit.html
            lastbit-findings

  fuzz:
    if: github.event_name != 'pull_request'
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.12", cache: pip}
      - run: pip install -r "$REQUIREMENTS"
      - uses: actions/cache/restore@v4
        with:
          path: lastbit-corpus
          key: lastbit-corpus-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: lastbit-corpus-
      - run: pytest "$TESTS" --lastbit-fuzz="$FUZZ_SECONDS" --lastbit-shard="$SHARD"
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
      - uses: actions/upload-artifact@v4
        if: ${{ always() }}
        with:
          name: shard-${{ matrix.shard }}
          path: lastbit-corpus
          overwrite: true

  merge:
    needs: fuzz
    if: ${{ !cancelled() && github.event_name != 'pull_request' }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.12", cache: pip}
      - run: pip install -r "$REQUIREMENTS"
      # So that a night on which every shard is lost costs nothing of the nights before.
      - uses: actions/cache/restore@v4
        with:
          path: lastbit-corpus
          key: lastbit-corpus-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: lastbit-corpus-
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          path: shards
      # It fails on an open finding, or if no shard ran a case tonight.
      - run: lastbit merge shards/* --html lastbit.html
      - uses: actions/cache/save@v4
        if: ${{ !cancelled() }}
        with:
          path: lastbit-corpus
          key: lastbit-corpus-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: |
            lastbit.html
            lastbit-corpus
          overwrite: true
