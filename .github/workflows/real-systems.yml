---
# What a simulation cannot show: that Seatbelt and jails confine.
name: Real systems

"on":
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  macos:
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-15, macos-26]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: make test-macos
      - name: Show what Seatbelt denied
        if: failure()
        run: /usr/bin/log show --last 30m --style compact --predicate 'eventMessage CONTAINS "keyless:"' | tail -n 500

  freebsd:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    env:
      RELEASE: https://download.freebsd.org/releases/VM-IMAGES/15.1-RELEASE/amd64/Latest
      IMAGE: FreeBSD-15.1-RELEASE-amd64-BASIC-CLOUDINIT-zfs.qcow2
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install QEMU
        run: |
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends qemu-system-x86 qemu-utils genisoimage socat
      - name: Download FreeBSD
        working-directory: ${{ runner.temp }}
        run: |
          curl --fail --silent --show-error --location --remote-name-all "$RELEASE/$IMAGE.xz" "$RELEASE/CHECKSUM.SHA256"
          grep --fixed-strings "($IMAGE.xz)" CHECKSUM.SHA256 | sha256sum --check
          xz --decompress "$IMAGE.xz"
      - name: Run jails, and each agent in one, from FreeBSD's own packages
        run: make test-freebsd
        env:
          KEYLESS_FREEBSD_ACCEL: kvm
          KEYLESS_FREEBSD_IMAGE: ${{ runner.temp }}/${{ env.IMAGE }}
