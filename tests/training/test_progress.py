import pytest

from jaxfault.training import progress


@pytest.mark.parametrize(
    ("total", "said"), [(124, "about 60 s to go.\n"), (72_004, "about 10.0 h to go. Try --quick.")]
)
def test_the_time_to_finish_is_told_once_with_advice_if_it_is_long(monkeypatch, capsys, total, said):
    monkeypatch.setattr(progress, "time", type("Clock", (), {"perf_counter": iter([0, 1, 2.5, 9]).__next__}))
    bar = progress.Progress("net", total, advice="Try --quick.")
    bar.begin()
    for steps in (1, 3, 9):
        bar.advance(steps)
    bar.close()
    log = capsys.readouterr().err
    assert said in log
    assert log.count("to go") == 1
