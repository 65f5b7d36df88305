"""The command line that the studies share."""

from pathlib import Path

import pytest

from case_studies.options import Options, parse_options


@pytest.fixture(autouse=True)
def _in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("argv", "expected"),
    [
        ([], Options(quick=False, out=Path("results/demo"), seed=0)),
        (["--quick", "--out", "a/b", "--seed", "7"], Options(quick=True, out=Path("a/b"), seed=7)),
    ],
)
def test_options_are_read_and_the_directory_is_created(argv, expected):
    assert parse_options("demo", "", argv) == expected
    assert expected.out.is_dir()


@pytest.mark.parametrize(
    ("argv", "message"),
    [(["--seed", "-1"], "must not be negative"), (["--out", "file"], "cannot use file")],
)
def test_bad_options_stop_the_study(argv, message, capsys):
    Path("file").touch()
    with pytest.raises(SystemExit):
        parse_options("demo", "", argv)
    assert message in capsys.readouterr().err
