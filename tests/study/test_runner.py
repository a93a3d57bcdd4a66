"""The runner in one process: designs, seeds, the journal, and the folder."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toy_study import calls, write_design

from triplegoal import ConvergenceWarning, DataWarning, InputError, __version__, study
from triplegoal.cli import main
from triplegoal.study import journal
from triplegoal.study.design import design_files


def run(path, out, **options):
    return study.run(path, out, workers=0, allow_code=True, **options)


@pytest.fixture
def toy(tmp_path):
    return write_design(tmp_path)


def test_tables_and_record(toy, tmp_path):
    result = run(toy, tmp_path / "out", command="again")
    losses = study.read_table(tmp_path / "out")
    assert list(losses) == ["shape", "n", "replication", "prior", "loss"]
    assert len(losses) == 4 * 3 * 2 and losses.loss.nunique() == len(losses)
    pd.testing.assert_frame_equal(losses, result.tables["losses"])
    record = json.loads((tmp_path / "out" / "run.json").read_text())
    assert record["fits"] == {"converged": 24, "unconverged": 0, "failed": 0}
    assert record["design"]["seed"] == 5 and record["sittings"][0]["command"] == "again"


def test_seeds_belong_to_cell_and_replication(toy, tmp_path):
    design = study.read_design(toy, allow_code=True)
    whole = run(design, tmp_path / "whole").tables["losses"]
    other = replace(design, factors={"n": [7, 20], "shape": ["b"]}, replications=2)
    part = run(other, tmp_path / "part").tables["losses"]
    both = whole.merge(part, on=["shape", "n", "replication", "prior"])
    assert len(both) == 4 and both.loss_x.equals(both.loss_y)
    alone = study.replicate(design, 3, n=20, shape="b")["losses"]
    assert alone.loss.tolist() == whole.loss.tolist()[-2:]
    reseeded = run(replace(design, seed=6), tmp_path / "reseeded").tables["losses"]
    assert not set(reseeded.loss) & set(whole.loss)


def test_more_replications_extend_a_run_and_fewer_are_refused(toy, tmp_path):
    out = tmp_path / "out"
    for count in (1, 3, 3):
        run(toy, out, replications=count)
    assert sorted(calls(tmp_path)) == sorted(set(calls(tmp_path))) and len(calls(tmp_path)) == 12
    run(toy, tmp_path / "fresh")
    assert (out / "losses.csv").read_bytes() == (tmp_path / "fresh" / "losses.csv").read_bytes()
    with pytest.raises(InputError, match="up to number 3"):
        run(toy, out, replications=2)


def test_a_study_of_an_earlier_version_resumes_and_says_which_ran_what(toy, tmp_path):
    out = tmp_path / "out"
    run(toy, out, replications=1)
    header, sitting, *tasks = (out / journal.NAME).read_text().splitlines(keepends=True)
    own = f', "version": "{__version__}"'
    earlier = [header.replace(own, ', "version": "0.1.0"'), sitting.replace(own, ""), *tasks]
    (out / journal.NAME).write_text("".join(earlier))
    run(toy, out, replications=2)
    sittings = json.loads((out / "run.json").read_text())["sittings"]
    assert [(s["version"], s["replications"]) for s in sittings] == [("0.1.0", 4), (__version__, 4)]


@given(share=st.floats(0, 1))
def test_a_journal_cut_at_any_byte_resumes_to_the_same_tables(tmp_path_factory, share):
    folder = tmp_path_factory.mktemp("cut")
    toy = write_design(folder)
    run(toy, folder / "whole", replications=1)
    text = (folder / "whole" / journal.NAME).read_bytes()
    kept = text[: int(share * len(text))]
    (folder / "cut").mkdir()
    (folder / "cut" / journal.NAME).write_bytes(kept)
    run(toy, folder / "cut", replications=1)
    first, second = ((folder / name / "losses.csv").read_bytes() for name in ("whole", "cut"))
    assert first == second
    assert len(calls(folder)) == 8 - max(kept.count(b"\n") - 2, 0)


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("toy.toml", "seed = 5", "seed = 6", '"seed"'),
        ("toy.toml", "[10, 20]", "[20, 10]", '"factors.n"'),
        ("toy.toml", "pause = 0", "pause = 0.001", '"settings.pause"'),
        ("toy.py", ".random()", ".normal()", '"code"'),
    ],
)
def test_a_changed_design_is_refused(toy, tmp_path, file, old, new, named):
    out = tmp_path / "out"
    run(toy, out)
    before = {path: path.read_bytes() for path in out.iterdir()}
    toy.write_text(f"# A comment changes nothing.\n{toy.read_text()}")
    run(toy, out)
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    with pytest.raises(InputError, match=f"another design: {named} changed"):
        run(toy, out)
    assert before == {path: path.read_bytes() for path in out.iterdir()}


@pytest.mark.parametrize("name", ["losses.csv", "fits.csv", "run.json", journal.NAME])
def test_files_of_others_are_left_alone(toy, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="Nothing was overwritten"):
        run(toy, tmp_path)
    assert (tmp_path / name).read_text() == "mine" and not calls(tmp_path)


def test_an_edited_table_and_a_damaged_journal_are_refused(toy, tmp_path):
    out = tmp_path / "out"
    run(toy, out)
    lines = (out / journal.NAME).read_bytes().splitlines(keepends=True)
    (out / journal.NAME).write_bytes(b"".join([*lines[:4], b"{oops\n", *lines[5:]]))
    with pytest.raises(InputError, match="Line 5 "):
        run(toy, out)
    (out / journal.NAME).write_bytes(b"".join(lines[:4] + lines[5:]))
    assert len(run(toy, out).tables["losses"]) == 24
    (out / "losses.csv").write_text("edited")
    with pytest.raises(InputError, match="changed since"):
        run(toy, out)


def test_one_study_at_a_time(toy, tmp_path):
    design = study.read_design(toy, allow_code=True)
    with journal.opened(tmp_path / "out", design), pytest.raises(InputError, match="is running"):
        run(design, tmp_path / "out")


def test_failed_and_unconverged_fits_are_counted(tmp_path, capsys):
    toy = write_design(tmp_path, trouble="fits")
    with pytest.warns(DataWarning, match="8 fits failed"), pytest.warns(ConvergenceWarning):
        result = run(toy, tmp_path / "out")
    assert result.summary["fits"] == {"converged": 8, "unconverged": 4, "failed": 8}
    assert set(result.tables["fits"].error.dropna()) == {"ValueError: no fit", "KeyError: 'data'"}
    assert len(result.tables["losses"]) == 12
    words = ["study", "run", str(toy), "--out", str(tmp_path / "out"), "--allow-code"]
    assert main(words) == 1
    assert "20 fits: 8 converged, 4 unconverged, 8 failed." in capsys.readouterr().out


def test_an_experiment_that_records_nothing_has_failed(toy, tmp_path):
    (tmp_path / "toy.py").write_text("def replicate(task): return [1]")
    with pytest.warns(DataWarning, match="12 fits failed.*recorded nothing"):
        run(toy, tmp_path / "out")


def test_code_runs_only_with_permission(toy, tmp_path, capsys):
    (tmp_path / "toy.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    assert main(["study", "run", str(toy), "--out", str(tmp_path / "out")]) == 2
    assert "--allow-code" in capsys.readouterr().err
    assert not (tmp_path / "ran").exists() and not (tmp_path / "out").exists()
    with pytest.raises(InputError, match='no function "replicate"'):
        run(toy, tmp_path / "out")
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seed = 5", "seed = ", "not a TOML file"),
        ("seed = 5", "sead = 5", 'has "sead"'),
        ("seed = 5", "", 'lacks "seed"'),
        ("seed = 5", "seed = -1", "seed must be a whole number"),
        ("replications = 3", "replications = 2.5", "replications must be"),
        ("replications = 3", "replications = 300000", "the limit is 1,000,000"),
        ("[10, 20]", "10", 'factor "n" needs a list'),
        ("[10, 20]", "[10, 10.0]", 'factor "n" needs a list'),
        ("[10, 20]", "[nan]", "finite numbers"),
        ("n = ", "replication = ", "cannot be called"),
        ("toy.py:replicate", "os", 'Unknown experiment "os"'),
        ("toy.py:replicate", "absent.py:replicate", "not a file"),
    ],
)
def test_bad_designs_are_refused(toy, tmp_path, old, new, message):
    toy.write_text(toy.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        run(toy, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "options",
    [
        {"scheduler": ""},
        {"scheduler": "absent.json"},
        {"scheduler": "", "workers": 2},
        {"workers": 10**6},
    ],
)
def test_bad_choices_of_cluster_are_refused(toy, tmp_path, options):
    with pytest.raises(InputError, match=r"scheduler|at most"):
        study.run(toy, tmp_path / "out", allow_code=True, **options)


def test_pack_keeps_five_digits_and_the_record(toy, tmp_path):
    out, small = tmp_path / "out", tmp_path / "small"
    with pytest.raises(InputError, match="no finished study"):
        study.pack(tmp_path, small)
    run(toy, out)
    assert main(["study", "pack", str(out), "--out", str(small)]) == 0
    np.testing.assert_allclose(study.read_table(small).loss, study.read_table(out).loss, 5e-5)
    assert (small / "run.json").read_bytes() == (out / "run.json").read_bytes()


def test_show_prints_designs_that_can_be_read(tmp_path, capsys):
    assert main(["study", "show"]) == 0 and "recovery: " in capsys.readouterr().out
    for name in design_files():
        assert main(["study", "show", name]) == 0
        (tmp_path / "copy.toml").write_text(capsys.readouterr().out)
        assert study.read_design(tmp_path / "copy.toml") == study.read_design(name)
    assert main(["study", "show", "absent"]) == 2
