import os
import subprocess
import sys

import pytest

from examples import ROOT
from pgm_treeising.core.jit.kernel import IS_JIT_ENABLED
from pgm_treeising.precompile.command import main

pytestmark = pytest.mark.skipif(not IS_JIT_ENABLED, reason="needs the compiler")

# Runs the command on its first two signatures, which are small.
SHORT_COMMAND_SCRIPT = """
from pgm_treeising.precompile import command
del command._TARGETS[2:]
for arguments in (["--check"], ["--jobs", "1"], [], ["--check"]):
    try:
        command.main(arguments)
    except SystemExit as error:
        print(error.code)
"""


@pytest.mark.slow
def test_precompile_with_empty_cache_compiles_each_signature_once(tmp_path):
    environment = {name: value for name, value in os.environ.items() if "NUMBA" not in name}
    environment["NUMBA_CACHE_DIR"] = environment["XDG_CACHE_HOME"] = str(tmp_path)
    command = [sys.executable, "-c", SHORT_COMMAND_SCRIPT]
    output = subprocess.check_output(command, cwd=ROOT, env=environment, text=True)
    failed_check, first_run, second_run, passed_check = output.splitlines()
    location = f"All 2 are cached in {tmp_path / 'pgm_treeising'}"
    assert failed_check.startswith("2 of 2 kernel signatures are not cached.")
    assert first_run == f"Compiled 2 kernel signatures. {location}"
    assert second_run == passed_check == f"Compiled 0 kernel signatures. {location}"


def test_precompile_with_zero_jobs_names_option(capsys):
    with pytest.raises(SystemExit):
        main(["--jobs", "0"])
    assert "--jobs must be at least 1, not 0" in capsys.readouterr().err
