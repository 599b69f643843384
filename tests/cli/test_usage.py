import pytest


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("get-fo audio", 2, "Did you mean 'get-f0'?"),
        ("select mfcc.h5 --columns loge -o x", 1, "Did you mean 'logE'?"),
        ("extract-mfcc audio --preset speeker -o x", 2, "Did you mean 'speaker'?"),
        ("extract-mfcc audio --shard 0/4 -o x", 2, "I from 1 to N"),
        ("normalize mfcc.h5 -o ./mfcc.h5", 2, "both an input and an output"),
        ("measure f0.h5 --segments audio -o audio/s01/01.TextGrid", 2, "would be lost"),
        ("det x --points same -o same", 2, "two outputs"),
        ("denoise audio -o -", 2, "is a directory"),
        ("info <&-", 1, "empty"),
        ("normalize mfcc.h5 -o nowhere/x.h5", 1, "no directory nowhere"),
    ],
)
def test_usage_error_is_one_line(run, demo, command, status, message):
    (line,) = run(f"speechtools {command}", status).stderr.splitlines()
    assert message in line


def test_shell_completion_lists_commands(run):
    assert run(
        "_SPEECHTOOLS_COMPLETE=bash_complete COMP_WORDS='speechtools get' COMP_CWORD=1 speechtools"
    ).stdout.endswith("get-f0\n")
