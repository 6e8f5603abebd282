import gc
import json
import shutil
import subprocess
import sys
from unittest import mock

import pytest
from workspace import MINE, ROOT, TASK

from observer_nets.cli import main
from observer_nets.training.registry import OBSERVERS


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks all that torch has imported


@pytest.fixture(autouse=True)
def own_registry():
    """What a test registers is gone after it."""
    with mock.patch.dict(OBSERVERS):
        yield


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    (folder / "mine.yaml").write_text(TASK)
    subprocess.run([sys.executable, ROOT / "train.py", *MINE[1:]], cwd=folder, check=True)
    return folder


@pytest.fixture
def command(trained, tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that holds mine.yaml and its finished run."""
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "work"))

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def figures(command):
    """The JSON of an evaluation that must succeed."""

    def evaluate(*arguments):
        status, output, message = command("evaluate", *arguments, "--json", "--no-report")
        assert status == 0, message
        return json.loads(output, parse_constant=pytest.fail)

    return evaluate
