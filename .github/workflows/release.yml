name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  archive:
    strategy:
      matrix:
        # An archive needs a glibc as new as its builder's, so the builders are the oldest on offer.
        include:
          - { name: x86_64-linux, os: ubuntu-22.04 }
          - { name: aarch64-linux, os: ubuntu-22.04-arm }
          - { name: x86_64-windows-msvc, os: windows-2022 }
          - { name: x86_64-windows-mingw, os: ubuntu-24.04, options: --for windows }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - if: matrix.options
        uses: mamba-org/setup-micromamba@v2
      - if: matrix.options
        run: sudo apt-get update && sudo apt-get install -y g++-mingw-w64-x86-64-posix
      - run: cargo xtask dist dist ${{ matrix.options }}
      - name: The archive's version is the tag's
        run: ls "dist/cuda-shim-${GITHUB_REF_NAME#v}-${{ matrix.name }}".*
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.name }}
          path: dist/cuda-shim-*
          if-no-files-found: error

  draft:
    needs: archive
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" cuda-shim-* --draft --verify-tag --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
