#!/bin/sh
# prepare.sh REPOSITORY IF_AVAILABLE PACKAGE...: runs as root in a fresh jail.
set -eu
export ASSUME_ALWAYS_YES=yes
# Later releases on npm wrap a native program, and have none for FreeBSD.
CLAUDE_ON_NPM=@anthropic-ai/claude-code@2.1.112

use_repository() {
	export REPOS_DIR=/usr/local/etc/pkg/repos
	mkdir -p $REPOS_DIR
	case $1 in
	/*)
		echo "keyless: { url: \"file://$1\" }" >$REPOS_DIR/keyless.conf
		package=$(find "$1/" -name 'pkg-[0-9]*.pkg' | head -n 1)
		[ -n "$package" ] || { echo "The repository holds no package of pkg itself." >&2; exit 1; }
		tar -xOf "$package" --include '*/sbin/pkg-static' >/tmp/pkg-static
		chmod +x /tmp/pkg-static
		/tmp/pkg-static add "$package"
		rm /tmp/pkg-static
		;;
	*)
		echo "keyless: { url: \"$1\" }" >$REPOS_DIR/keyless.conf
		PACKAGESITE=$1 pkg bootstrap
		;;
	esac
}

install_claude_code() {
	# Some revisions of the package need the Linuxulator.
	if ! { pkg install -U claude-code && service ldconfig start && HOME=/tmp/claude timeout 600 /usr/local/bin/claude --version; }; then
		pkg delete claude-code || true
		pkg install -U node npm ripgrep
		npm install --global --ignore-scripts --no-audit --no-fund $CLAUDE_ON_NPM
		echo "The package claude-code is missing or does not start, so the image holds $CLAUDE_ON_NPM," \
			"npm's last release in plain JavaScript." | tee /var/db/keyless-notice
	fi
	rm -rf /tmp/claude
}

if [ "$1" = default ]; then pkg bootstrap; else use_repository "$1"; fi
optional=$(echo "$2" | tr : '\n' | grep -vx none || true)
shift 2
pkg update
packages=$(printf '%s\n' "$@" | grep -vx claude-code || true)
# shellcheck disable=SC2086
[ -z "$packages" ] || pkg install -U $packages
case " $* " in *" claude-code "*) install_claude_code ;; esac
for package in $optional; do pkg install -U "$package" || true; done
pkg clean -a
rm -f /usr/local/etc/pkg/repos/keyless.conf
# A sandbox does not run /etc/rc, which would do this at every start.
service ldconfig start
