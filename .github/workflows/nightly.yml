name: Nightly fuzzing
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
permissions:
  contents: read
concurrency: nightly
env:
  FUZZ_SECONDS: 3600
jobs:
  build:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: ./dev fuzz --cases 1 --corpus "$RUNNER_TEMP/trial" || [ $? = 1 ]
      # An artifact does not keep file modes, and an archive does.
      - run: tar -C build -czf program.tar.gz bin/lastbit lib/lastbit
      - uses: actions/upload-artifact@v4
        with:
          name: program
          path: program.tar.gz

  fuzz:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: program
      - run: tar -xzf program.tar.gz
      - uses: actions/cache/restore@v4
        with:
          path: lastbit-corpus
          key: corpus-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: corpus-
      # Findings are for the merge to report. Only a shard that could not run fails here.
      - run: bin/lastbit fuzz --time "$FUZZ_SECONDS" --shard "$SHARD" || [ $? = 1 ]
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
      - uses: actions/upload-artifact@v4
        if: ${{ always() }}
        with:
          name: shard-${{ matrix.shard }}
          path: lastbit-corpus

  merge:
    needs: fuzz
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/download-artifact@v4
      - run: tar -xzf program/program.tar.gz
      # It fails on an open finding, or if no shard ran a case tonight.
      - run: bin/lastbit merge shard-* --junit nightly.xml --html nightly.html
      - uses: actions/cache/save@v4
        if: ${{ !cancelled() }}
        with:
          path: lastbit-corpus
          key: corpus-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: nightly
          path: |
            nightly.*
            lastbit-corpus/findings
