from latentnav.utils.progress import show_progress


def test_show_progress_logs_each_decile_to_stderr(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "0")
    with show_progress("walking", 30) as bar:
        for _ in range(30):
            bar.advance()
    stdout, stderr = capsys.readouterr()
    assert stdout == ""
    counts = [line.split()[1] for line in stderr.splitlines() if line]
    assert counts == [f"{count}/30" for count in range(3, 31, 3)]
