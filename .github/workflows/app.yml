name: Build Hone.app

on:
  workflow_dispatch:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  app:
    runs-on: macos-26 # Apple silicon
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6 # on Apple silicon, python.org's framework build
        with:
          python-version: "3.12"
      - run: scripts/build-app
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: Hone
          path: |
            dist/Hone.dmg
            dist/self-check/diagnostics.json
