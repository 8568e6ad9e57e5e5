name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    name: Ubuntu with KVM
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ runner.temp }}/bin/micromamba
          init-shell: none
      - name: Give this throwaway machine's users KVM and user namespaces
        run: |
          echo 'KERNEL=="kvm", MODE="0666"' | sudo tee /etc/udev/rules.d/99-kvm.rules
          sudo udevadm control --reload-rules
          sudo udevadm trigger --settle --name-match=kvm
          test -w /dev/kvm
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      # .ci/run installs Debian's packages, so it gets Debian's files over Ubuntu's kernel. A container's own
      # filesystem cannot hold an overlay's layers, so the folders that tests write are the machine's.
      - name: Run the suite
        run: |
          install -d -m 1777 "$RUNNER_TEMP/tmp"
          install -d -m 755 "$RUNNER_TEMP/cache"
          docker run --rm --init --privileged --cgroupns=host \
            -v "$PWD:/src:ro" -v "$RUNNER_TEMP/tmp:/tmp" -v "$RUNNER_TEMP/cache:/var/cache/room-ci" \
            -v "$RUNNER_TEMP/bin/micromamba:/usr/local/bin/micromamba:ro" \
            "golang:$(awk '$1 == "go" { print $2 }' go.mod)-bookworm" sh -c 'rm /.dockerenv && exec /src/.ci/run -every'

  macos:
    name: macOS
    runs-on: macos-15
    timeout-minutes: 45
    env:
      CGO_ENABLED: "0"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - name: Install what the tests of images need
        run: |
          brew install e2fsprogs
          echo "$(brew --prefix e2fsprogs)/sbin" >> "$GITHUB_PATH"
      - name: Test the packages that room is made of here
        shell: bash
        run: go list -deps -f '{{with .Module}}{{if .Main}}{{$.ImportPath}}{{end}}{{end}}' ./cmd/room | xargs go test -count=1 -timeout 30m
      - name: Verify a room
        run: |
          go build -o "$RUNNER_TEMP/room" ./cmd/room
          "$RUNNER_TEMP/room" doctor
          "$RUNNER_TEMP/room" verify
