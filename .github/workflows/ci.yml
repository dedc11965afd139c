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
        with:
          # One check builds an earlier release's programs.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run

  msvc:
    runs-on: windows-2022
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - name: Test the crates
        run: cargo test --workspace --exclude xtask --exclude cuda-sys
      - name: Test the loader, whose stand-in libraries need GCC's options
        run: CC=gcc cargo test --package cuda-sys
      - name: Build the prefix
        run: cargo xtask dist dist
      - name: Build a C++ program, and run it on the fake
        run: |
          cmake -S examples/cpp/pipeline -B pipeline -DCMAKE_PREFIX_PATH="$PWD/dist"
          cmake --build pipeline --config Release
          ctest --test-dir pipeline -C Release --no-tests=error --output-on-failure
      - name: Link each library, from C and C++
        run: |
          python -m pip install --target wheels nvidia-cuda-runtime==13.5.76
          cp examples/dropin/saxpy.c tests/consumers
          cmake -S tests/consumers/cmake -B consumers -DWAY=find_package -DFROM="$PWD/dist" \
            -DLINK_FAKE=ON -DCUDA_HEADERS="$PWD/wheels/nvidia/cu13/include"
          cmake --build consumers --config Release
          export PATH="$PWD/dist/bin:$PWD/dist/lib/cuda_fake:$PATH"
          export CUDA_FAKE_KERNELS=pipeline/Release/host_kernels.dll CUDA_FAKE_EXIT_CODE=1
          consumers/Release/linked_to_fake kernels/kernels.ptx | grep '11 12 13'
          export CUDA_SYS_DRIVER=dist/lib/cuda_fake/nvcuda.dll
          for program in shared static from_c; do
            "consumers/Release/$program" kernels/kernels.ptx | grep '11 12 13'
          done
          consumers/Release/driver | grep tripled
