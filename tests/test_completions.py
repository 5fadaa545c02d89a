"""`tenon completions`, tried in a real shell."""

import subprocess

import pytest

ASK_BASH = """
source <("$0" completions bash)
COMP_WORDS=(tenon "$@") COMP_CWORD=$#
[[ $(complete -p tenon) =~ -F\\ ([^ ]+) ]]
"${BASH_REMATCH[1]}" tenon "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
echo "${COMPREPLY[@]}"
"""


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("sim", ["simulate"]),
        ("run --leader-election-n", ["--leader-election-name", "--leader-election-namespace"]),
        ("run --provider a", ["aws", "azure"]),
    ],
)
def test_bash_completes_commands_flags_and_values(tenon, typed, offered):
    done = subprocess.run(["bash", "-c", ASK_BASH, tenon, *typed.split()], capture_output=True, text=True, check=True)
    assert sorted(done.stdout.split()) == offered
