"""Placeholders and the user's files in a command line."""

import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sciglass_opt.compact.stages.command_line import CommandLine, split_token


@pytest.mark.parametrize(
    ("token", "expected"),
    [
        ("fit.C", ["DIR/fit.C"]),
        ("fit.C+", ["DIR/fit.C+"]),
        ('fit.C("{Input}",2)', ['DIR/fit.C("in",2)']),
        ("-Pfit:macro=fit.C", ["-Pfit:macro=DIR/fit.C"]),
        ("--out=absent.C", ["--out=absent.C"]),
        ("${HOME}/{input}", ["${HOME}/in"]),
        ("--merge={merge}", ["--merge=true"]),
        ("{events}", ["a", "b"]),
        ("--files={events}", ["--files=a,b"]),
    ],
)
def test_expand_tokens_replaces_files_and_placeholders(token, expected):
    Path("fit.C").touch()
    command = CommandLine.from_text(shlex.quote(token), Path.cwd())
    arguments = command.expand_tokens({"input": "in", "events": ["a", "b"], "merge": True})
    assert arguments == [argument.replace("DIR", str(Path.cwd())) for argument in expected]


@given(st.text("{}$;'\"\\1 *gap\n"))
def test_expand_tokens_inserts_any_value_literally(value):
    command = CommandLine("", ("{gap}", "--gap={gap}"), {}, {})
    assert command.expand_tokens({"gap": value}) == [value, f"--gap={value}"]


@given(st.text('-=/.+()"aC'))
def test_split_token_keeps_all_text(token):
    assert "".join(split_token(token)) == token
