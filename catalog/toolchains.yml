---
# `sandbox_toolchains` in the inventory adds more, or replaces one. docs/reference/agents.md describes the format.
node:
  env:
    NPM_CONFIG_PREFIX: $home/.local
  checks:
    # `fetch` needs this, and it reserves ten gigabytes.
    node: [-e, "new WebAssembly.Memory({initial: 1})"]
    npm: [--version]
  freebsd:
    packages: [node, npm]
  linux: &node
    commands:
      node: [$node/node]
      npm: [$node/node, $node/npm]
      npx: [$node/node, $node/npx]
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
