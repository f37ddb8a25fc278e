import json
import os
import sys
from argparse import Namespace
from importlib import import_module

import pytest

from airflow_lakeflow_triggers.cli.definition import get_cli_commands
from airflow_lakeflow_triggers.cli.output import command, print_json


def test_json_is_alone_on_standard_output_whatever_else_is_printed(capfd):
    @command
    def run(args):
        print("printed")
        print_json({"a": 1})
        os.write(1, b"written by a library\n")
        sys.exit(1)

    with pytest.raises(SystemExit):
        run(Namespace(output=True))
    out, err = capfd.readouterr()
    assert json.loads(out) == {"a": 1}
    assert err.splitlines() == ["printed", "written by a library"]


def test_every_command_is_guarded_so():
    [group] = get_cli_commands()
    for each in group.subcommands:
        run = import_module(f"airflow_lakeflow_triggers.cli.{each.name}").run
        assert run.__code__ is command(print).__code__, each.name
