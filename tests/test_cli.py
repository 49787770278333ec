"""What the command does before any real work: its defaults, its version and its advice."""

import json
import tomllib
from pathlib import Path
from unittest.mock import Mock

import pytest

from puzzle_helpers import PuzzleError
from puzzle_helpers.tools.cli import main

COMMANDS = [["solve"], ["explain"], ["score", "--feature", "country"]]


@pytest.fixture
def load(monkeypatch):
    monkeypatch.setattr("puzzle_helpers.load_puzzle", load := Mock(side_effect=PuzzleError))
    return load


def test_the_version_is_the_projects(capsys):
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    with pytest.raises(SystemExit) as stop:
        main(["--version"])
    assert stop.value.code == 0
    assert capsys.readouterr().out == f"puzzle-helpers {project['version']}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_no_folder_means_the_official_puzzle_and_an_empty_name_does_not(load, command):
    main(command)
    assert load.call_args.args == (None,)
    main([*command, ""])
    assert load.call_args.args == (".",)


def test_a_folder_keeps_its_layer_and_encoder_unless_others_are_given(load):
    main(["solve", "class"])
    load.assert_called_with("class")
    main(["solve", "class", "--layer", "0", "--encoder", "mine"])
    load.assert_called_with("class", layer=0, encoder="mine")


@pytest.mark.slow
def test_solve_alone_solves_the_official_puzzle(official_folder, monkeypatch, capsys):
    monkeypatch.setattr("puzzle_helpers.loading.fetch_official", lambda: official_folder)
    assert main(["solve", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["hidden"] == ["country"]


@pytest.mark.parametrize("address", [None, "https://example.org/puzzle"])
def test_site_says_how_to_set_an_address_if_it_knows_none(monkeypatch, capsys, address):
    monkeypatch.setattr("puzzle_helpers.tools.report.publish.build_site", lambda: Path("site"))
    monkeypatch.setattr("puzzle_helpers.tools.report.repository.repository", lambda: address)
    assert main(["site"]) == 0
    assert ("set PUZZLE_HELPERS_REPOSITORY" in capsys.readouterr().err) == (address is None)
