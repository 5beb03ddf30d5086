import pytest


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("check kept --json kept", "overwrite an input"),
        ("check m.tflite --platform kept --json ./kept", "overwrite an input"),
        ("verify m.tflite kept --json kept", "overwrite an input"),
        ("crosscheck - m.tflite --input kept --json kept", "overwrite an input"),
        ("sweep kept --html kept", "overwrite an input"),
        ("eval m.tflite set --labels kept --csv kept", "overwrite an input"),
        ("run s.toml --json kept", "overwrite an input"),
        ("inspect s.toml --save kept", "overwrite an input"),
        ("check s.toml --json kept", "overwrite an input"),
        ("verify s.toml --json kept", "overwrite an input"),
        ("eval s.toml set --csv kept", "overwrite an input"),
        ("sweep s.toml --csv kept", "overwrite an input"),
        ("sweep m.tflite --vary jobs.0.model=kept --csv kept", "overwrite an input"),
        ("calibrate kept --json kept", "overwrite an input"),
        ("sweep m.tflite --json kept --csv kept", "cannot both go to kept"),
        ("eval m.tflite set --json - --csv -", "cannot both go to standard output"),
        ("calibrate m.csv --json kept --output kept", "cannot both go to kept"),
    ],
)
def test_an_output_replaces_no_input_and_no_other_output(
    cli, tmp_path, monkeypatch, command, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kept").write_text("the user's")
    (tmp_path / "s.toml").write_text("[[jobs]]\nmodel = 'kept'")
    finished = cli(*command.split())
    assert finished.status == 2 and message in finished.err
    assert (tmp_path / "kept").read_text() == "the user's"
