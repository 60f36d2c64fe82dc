#!/bin/sh
# Runs inside a test host. Each scenario starts from what the one before it left.
set -eu
export NO_COLOR=1
status=0

run_tests() {
    pytest -q --durations=5 --basetemp="$(mktemp -d)" -m "$1" tests/integration
}

python -m tests.support.world
molecule test --scenario-name default

# The proxy's tests mostly wait, for spend to be recorded.
run_tests proxy_only >/tmp/proxy-tests.out 2>&1 &
run_tests without_proxy || status=1
wait $! || status=1
cat /tmp/proxy-tests.out
run_tests 'not proxy_only and not without_proxy' || status=1

# `default` has installed these from nothing, so `tls` gets them back after the teardown.
programs='/opt/keyless/runtimes /opt/keyless/proxy /opt/keyless/tools/srt /var/lib/keyless/proxy/bytecode'
kept=$(mktemp -d -p /var/tmp)
# Only from / does cp 9.1 find the parents.
(cd / && cp --archive --link --parents $programs "$kept")
molecule test --scenario-name teardown
for path in $programs; do
    mkdir -p "${path%/*}"
    mv "$kept$path" "$path"
done
# The proxy's new account may have another number.
chmod -R a+rX /var/lib/keyless/proxy/bytecode
molecule test --scenario-name tls
exit $status
