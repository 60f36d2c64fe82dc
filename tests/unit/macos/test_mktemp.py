"""The sandbox's mktemp, in front of one that only prints its arguments."""

import subprocess

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.seatbelt import provisioner


def passed_on(*words):
    script = provisioner._MKTEMP.replace("/usr/bin/mktemp", "printf '%s\\n'")
    command = ["/bin/sh", "-c", script, "mktemp", *words]
    environment = {"TMPDIR": "/own tmp/", "PATH": "/usr/bin:/bin"}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout.splitlines()


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ([], ["/own tmp/tmp.XXXXXXXXXX"]),
        (["-d"], ["-d", "/own tmp/tmp.XXXXXXXXXX"]),
        (["--directory", "-q"], ["-d", "-q", "/own tmp/tmp.XXXXXXXXXX"]),
        (["-dt", "my build"], ["-d", "/own tmp/my build.XXXXXXXXXX"]),
    ],
)
def test_without_a_place_it_takes_tmpdir(words, expected):
    assert passed_on(*words) == expected


@pytest.mark.parametrize("words", [["here.XXXX"], ["-d", "/a b/c.XXXX"], ["-p", "/there"], ["--tmpdir=/there", "-d"]])
def test_a_place_that_the_caller_names_is_kept(words):
    assert passed_on(*words) == words
