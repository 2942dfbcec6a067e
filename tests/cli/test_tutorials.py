import subprocess
import sys

import nbformat

from fedlab.cli.main import main
from tests.course import lessons
from tests.support.systems import full_disk, needs_symlinks

NAMES = [path.name for path in lessons.NOTEBOOKS]


def contents(folder):
    return {path.name: path.read_bytes() for path in sorted(folder.iterdir())}


def test_it_copies_every_notebook_into_a_new_folder(tmp_path):
    folder = tmp_path / "week 1" / "Übung"
    assert main(["tutorials", str(folder)]) == 0
    assert contents(folder) == {path.name: path.read_bytes() for path in lessons.NOTEBOOKS}


def test_a_students_copy_lacks_the_solutions_and_nothing_else(tmp_path):
    assert main(["tutorials", str(tmp_path), "--student"]) == 0
    for path in lessons.NOTEBOOKS:
        original, copy = lessons.read(path), lessons.read(tmp_path / path.name)
        nbformat.validate(copy)
        assert copy.cells == [cell for cell in original.cells if "<details>" not in cell.source]
        text = "\n".join(cell.source for cell in copy.cells)
        assert not any(e.solution.strip() in text for e in lessons.exercises_of(original))


def test_it_keeps_what_is_there_and_fills_the_gaps(tmp_path, capsys):
    (tmp_path / NAMES[0]).write_text("my answers")
    assert main(["tutorials", str(tmp_path)]) == 0
    assert (tmp_path / NAMES[0]).read_text() == "my answers"
    assert list(contents(tmp_path)) == NAMES
    assert "Kept 1 existing file" in capsys.readouterr().out


@needs_symlinks
def test_it_does_not_write_through_a_link(tmp_path):
    (tmp_path / NAMES[0]).symlink_to(tmp_path / "elsewhere")
    assert main(["tutorials", str(tmp_path)]) == 0
    assert not (tmp_path / "elsewhere").exists()


def test_solutions_that_a_students_folder_had_are_reported(tmp_path, capsys):
    main(["tutorials", str(tmp_path)])
    before = contents(tmp_path)
    assert main(["tutorials", str(tmp_path), "--student"]) == 1
    assert "not ready for students" in capsys.readouterr().err
    assert contents(tmp_path) == before


def test_a_full_disk_names_the_notebook_and_leaves_no_half_of_it(tmp_path, capsys):
    with full_disk(1000):
        assert main(["tutorials", str(tmp_path)]) == 1
    assert repr(str(tmp_path / NAMES[0])) in capsys.readouterr().err
    assert not contents(tmp_path)


def test_a_file_is_no_folder(tmp_path, capsys):
    (tmp_path / "notes").write_text("mine")
    assert main(["tutorials", str(tmp_path / "notes")]) == 1
    assert "is a file" in capsys.readouterr().err
    assert (tmp_path / "notes").read_text() == "mine"


def test_it_does_not_wait_for_tensorflow(tmp_path):
    script = (
        "import sys; from fedlab.cli.main import main; "
        "sys.exit(main(['tutorials', sys.argv[1]]) or 'tensorflow' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True, capture_output=True)
