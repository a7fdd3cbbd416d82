"""Writing: whole or not at all, and never over another command's work."""

import errno
import io
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from jaxfault import InputError, diagnose, files, fit_monitor, run_sweep
from jaxfault.files import Destination, WriteError, drafted, write_text
from jaxfault.monitor import normal
from tests.plants import plant

RELEASE = Path(__file__).parent / "released/format-1"


def sweep(out, **options):
    return run_sweep("qda", plant(), seeds=1, window=5, out=out, **{"report": False} | options)


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_failed_write_keeps_the_old_file_and_leaves_no_draft(tmp_path, error):
    write_text(file := tmp_path / "a.csv", "old")
    with pytest.raises(type(error)) as raised, drafted(file) as draft:
        draft.write_text("half")
        raise error
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
    assert isinstance(raised.value, KeyboardInterrupt) or f"no room on the disk for {file}" in str(
        raised.value
    )


def test_a_folder_that_cannot_be_replaced_is_put_back(tmp_path, monkeypatch):
    write_text(tmp_path / "bundle/a", "old")
    replace = Path.replace

    def refuse_the_new_one(path, target):
        if (path / "b").exists():
            raise OSError(errno.EIO, "Input/output error")
        return replace(path, target)

    with pytest.raises(OSError, match="Input/output"), drafted(tmp_path / "bundle") as draft:
        write_text(draft / "b", "new")
        monkeypatch.setattr(Path, "replace", refuse_the_new_one)
    assert [path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*")] == ["bundle", "bundle/a"]


def test_of_two_writers_of_one_name_the_later_is_refused(tmp_path):
    slow, fast = Destination(tmp_path / "a"), Destination(tmp_path / "a")
    with pytest.raises(InputError, match="another command"), slow.drafted() as late:
        late.write_text("slow")
        with fast.drafted() as early:
            early.write_text("fast")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["fast"]


@pytest.mark.parametrize("replace", [False, True])
def test_a_slow_monitor_leaves_a_sweep_that_ended_meanwhile(tmp_path, monkeypatch, replace):
    load, swept = normal.load, []
    monkeypatch.setattr(normal, "load", lambda data: swept.append(sweep(tmp_path / "out")) or load(data))
    with pytest.raises(InputError, match="another command"):
        fit_monitor(RELEASE / "normal.csv", tmp_path / "out", replace=replace)
    assert swept[0].good_seeds("qda") == [0]


def test_a_stream_leaves_answers_that_were_written_while_it_waited(tmp_path):
    class Late(io.BytesIO):
        def wait(self):
            if not (tmp_path / "out.csv").exists():
                diagnose(RELEASE / "pca", RELEASE / "later.csv", tmp_path / "out.csv")

        def read1(self, *size):
            return self.wait() or super().read1(*size)

    stream = Late(b"".join((RELEASE / "later.csv").read_bytes().splitlines(True)[:5]))
    with pytest.raises(InputError, match="another command"):
        diagnose(RELEASE / "pca", stream, tmp_path / "out.csv")
    assert len(pd.read_csv(tmp_path / "out.csv")) == 180


def hold_open(monkeypatch, *suffixes):
    """As Windows does for a file that Excel has open."""
    replace = Path.replace

    def refusing(path, target):
        if target.exists() and target.suffix in suffixes:
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", refusing)
    monkeypatch.setattr(files, "RETRY_SECONDS", ())


def test_tables_and_figures_that_are_open_elsewhere_do_not_end_a_sweep(tmp_path, monkeypatch, capsys):
    sweep(tmp_path, report=True)
    with monkeypatch.context() as patch:
        hold_open(patch, ".csv", ".pdf")
        assert run_sweep("qda", plant(), seeds=2, window=5, out=tmp_path).good_seeds("qda") == [0, 1]
    assert "metrics.csv was not updated" in capsys.readouterr().err
    assert len(pd.read_csv(sweep(tmp_path).path / "metrics.csv")) == 2
    assert not list(tmp_path.rglob(".partial*"))


def test_a_result_that_cannot_be_saved_is_an_error(tmp_path, monkeypatch):
    diagnose(RELEASE / "pca", RELEASE / "later.csv", tmp_path / "out.csv")
    hold_open(monkeypatch, ".csv")
    with pytest.raises(WriteError, match="another program has it open"):
        diagnose(RELEASE / "pca", RELEASE / "later.csv", tmp_path / "out.csv", replace=True)


def test_redirected_output_is_utf8_whatever_the_systems_code_page():
    command = [sys.executable, "-m", "jaxfault", "compare", RELEASE / "sweep"]
    assert "Δ" in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}).decode()
