---
# `sandbox_toolchains` in the inventory adds more, or replaces one. docs/reference/agents.md describes the format.
node:
  env:
    NPM_CONFIG_PREFIX: $home/.local
  checks:
    # `fetch` needs this, and it reserves ten gigabytes.
    node: [-e, "new WebAssembly.Memory({initial: 1})"]
    npm: [--version]
  home_files:
    # Yarn 2 and later know no no_proxy.
    .yarnrc.yml: |
      networkSettings:
        localhost: {httpProxy: "", httpsProxy: ""}
        127.*: {httpProxy: "", httpsProxy: ""}
        0.0.0.0: {httpProxy: "", httpsProxy: ""}
  freebsd:
    packages: [node, npm]
  linux: &node
    commands:
      node: [$node/node]
      npm: [$node/node, $node/npm]
      npx: [$node/node, $node/npx]
      corepack: [$node/node, $node/corepack]
  macos: *node

python:
  # On FreeBSD every image has Python, whose venv brings pip.
  checks: {python3: [-c, "import ssl, venv"]}
  linux:
    packages: [python3-pip, python3-venv]
  macos:
    packages: [python]
    env:
      # Otherwise pip asks the system's trust service, which is closed.
      PIP_USE_DEPRECATED: legacy-certs

deno:
  env:
    DENO_NO_UPDATE_CHECK: "1"
  checks: {deno: [eval, "new WebAssembly.Memory({initial: 1})"]}
  freebsd:
    packages: [deno]
    commands:
      deno: [/usr/local/bin/deno]
  linux:
    npm: deno
    commands:
      deno: [$npm/@deno/linux-$arch-glibc/deno]
  macos:
    npm: deno
    commands:
      deno: [$npm/@deno/darwin-$arch/deno]

go:
  env:
    GOBIN: $home/.local/bin
  checks: {go: [version]}
  freebsd:
    packages: [go]
  linux:
    # The second chooses the build that has cgo, which `go test -race` needs.
    conda: [go==1.26.3, _go_select==2.3.0]
    packages: [gcc, g++, libc6-dev, pkg-config]
    # That build would look for conda-forge's own compilers.
    env: {CC: cc, CXX: c++}
    commands:
      go: [$conda/bin/go]
      gofmt: [$conda/bin/gofmt]
  macos:
    packages: [go]

rust:
  env:
    CARGO_INSTALL_ROOT: $home/.local
  checks: {rustc: [--version], cargo: [--version]}
  freebsd:
    packages: [rust]
  linux:
    conda: [rust==1.96.0]
    packages: [gcc, g++, libc6-dev, pkg-config]
    commands:
      cargo: [$conda/bin/cargo]
      cargo-clippy: [$conda/bin/cargo-clippy]
      cargo-fmt: [$conda/bin/cargo-fmt]
      rustc: [$conda/bin/rustc]
      rustdoc: [$conda/bin/rustdoc]
      rustfmt: [$conda/bin/rustfmt]
  macos:
    packages: [rust]

java:
  checks: {javac: [-version], mvn: [--version], gradle: [--version]}
  freebsd:
    packages: [openjdk25, maven, gradle]
    env: {JAVA_HOME: /usr/local/openjdk25}
  linux:
    conda: [openjdk==25.0.2, maven==3.9.16, gradle==9.3.1]
    env: {JAVA_HOME: $conda/lib/jvm}
    commands:
      gradle: [$conda/bin/gradle]
      mvn: [$conda/bin/mvn]
      jar: [$conda/bin/jar]
      jarsigner: [$conda/bin/jarsigner]
      java: [$conda/bin/java]
      javac: [$conda/bin/javac]
      javadoc: [$conda/bin/javadoc]
      javap: [$conda/bin/javap]
      jcmd: [$conda/bin/jcmd]
      jdb: [$conda/bin/jdb]
      jdeps: [$conda/bin/jdeps]
      jlink: [$conda/bin/jlink]
      jshell: [$conda/bin/jshell]
      keytool: [$conda/bin/keytool]
  macos:
    packages: [openjdk, maven, gradle]

clojure:
  checks: {java: [-version], mvn: [--version]}
  freebsd:
    packages: [openjdk21, clojure, maven, rlwrap]
    env: {JAVA_HOME: /usr/local/openjdk21}
    commands:
      # On every address of the jail: pf admits only what `ports` declares.
      nrepl: [clojure, -Sdeps, &nrepl '{:deps {nrepl/nrepl {:mvn/version "1.3.0"}}}', -M, -m, nrepl.cmdline,
              --bind, 0.0.0.0, --port, $port]
  linux:
    packages: [default-jdk-headless, maven, clojure, libnrepl-clojure]
    commands:
      nrepl: [/bin/sh, $config/nrepl.sh]
    files:
      nrepl.sh: {from_catalog: nrepl.sh.in}
  macos:
    packages: [maven, clojure]
    commands:
      # On loopback only: Seatbelt cannot choose among peers.
      nrepl: [clojure, -Sdeps, *nrepl, -M, -m, nrepl.cmdline, --bind, 127.0.0.1, --port, $port]
