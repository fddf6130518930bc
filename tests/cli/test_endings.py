"""However a run ends and wherever its answer goes, neither the answer nor a file is lost."""

import csv
import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from jaxanneal.cli import main
from jaxanneal.solving.search import Search

EXAMPLE = str(Path(__file__).parents[2] / "examples/planted.gset")
NAMES = ["Łódź", "007", "=1+1", 'a "b", c\x1b']


@pytest.fixture(autouse=True)
def cities(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open("cities.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["name", "x", "y"], *zip(NAMES, [0, 3, 3, 0], [0, 0, 4, 4], strict=True)])


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_to_end_saves_the_best_so_far(monkeypatch, ending):
    stop = Search._stop
    monkeypatch.setattr(Search, "_stop", lambda *args: os.kill(os.getpid(), ending) or stop(*args))
    before = signal.signal(ending, signal.SIG_DFL)
    assert main(["solve", EXAMPLE, "--sweeps", "1000000", "--output", "out"]) == 130
    assert signal.signal(ending, before) == signal.SIG_DFL
    assert json.loads(Path("out").read_text())["stopped"] == "interrupt"


def test_ctrl_c_during_import_prints_no_traceback():
    script = (
        "import signal, sys; signal.signal(2, signal.default_int_handler); from jaxanneal.cli import main;"
        "sys.addaudithook(lambda event, args: event == 'import' and args[0] == 'jaxlib' and signal.raise_signal(2));"
        "main(['solve', 'cities.csv'])"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (130, 1)


@pytest.mark.slow
def test_standard_output_as_the_output_is_appended_to():
    Path("log").write_text("earlier\n")
    with open("log", "a") as log:
        command = [sys.executable, "-m", "jaxanneal", "solve", EXAMPLE, "--output", "/dev/stdout"]
        subprocess.run(command, stdout=log, check=True)
    first, answer, *_, last = Path("log").read_text().splitlines()
    assert (first, answer, json.loads(last)["objective"]) == ("earlier", "cut: 392 (maximised)", 392)


@pytest.mark.slow
def test_names_survive_a_spreadsheet_a_picture_and_an_old_terminal(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(printed := io.BytesIO(), "cp1252"))
    path = Path("cities.csv").rename(os.fsdecode(b"caf\xe9.csv"))
    assert main(["solve", str(path), "--output", "route.csv", "--plot", "map.svg"]) == 0
    assert rb"\u0141" in printed.getvalue() and b"read: 4 cities" in printed.getvalue()
    with open("route.csv", encoding="utf-8", newline="") as file:
        route = {int(row["city"]): row["name"] for row in csv.DictReader(file)}
    assert [route[city] for city in range(1, 5)] == [NAMES[0], "007", "'=1+1", NAMES[3]]
    assert ElementTree.parse("map.svg").getroot().tag.endswith("svg")


def test_a_file_in_a_read_only_folder_fails_before_the_run(monkeypatch, capsys):
    Path("out").write_text("precious")
    monkeypatch.setattr(os, "access", lambda path, _: not Path(path).is_dir())  # which holds for root too
    assert main(["solve", "missing", "--output", "out"]) == 1
    assert "--output out cannot be written" in capsys.readouterr().err


def test_a_full_disk_names_the_users_file_and_prints_the_whole_answer(monkeypatch, capsys):
    def fail(_):
        raise OSError(28, "No space left on device")

    Path("ring").write_text("200 200\n" + "".join(f"{i + 1} {(i + 1) % 200 + 1} 1\n" for i in range(200)))
    monkeypatch.setattr(os, "fsync", fail)
    assert main(["solve", "ring", "--output", "out", "--sweeps", "2", "--no-cache"]) == 1
    printed = capsys.readouterr()
    assert printed.err == "jaxanneal: out: No space left on device\n"
    assert len(json.loads(printed.out.splitlines()[-1])["solution"]) == 200


@pytest.mark.slow
def test_the_report_says_what_was_read_and_whether_it_is_feasible(capsys):
    Path("star.txt").write_text("hub a 1\nhub b 2\nhub c 3\n")
    assert main(["solve", "star.txt", "--as", "maxcut"]) == 0
    assert capsys.readouterr().out.endswith("read: 4 nodes, 3 edges, as max-cut\n")
    assert main(["solve", "star.txt", "--as", "tsp", "--json"]) == 3
    assert json.loads(capsys.readouterr().out).items() >= {"feasible": False, "objective": None}.items()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("other.lp", "Minimize\n x + y\nSubject To\n x + y >= 1\nEnd\n"),
        ("other.txt", "3 2\n1 2 1\n2 3 1\n"),
        ("other.csv", "a,b\nb,c\nc,d\n"),
    ],
)
def test_another_problem_is_not_overwritten(name, text, capsys):
    Path(name).write_text(text)
    assert main(["solve", "cities.csv", "--output", name]) == 1
    assert "holds a problem" in capsys.readouterr().err and Path(name).read_text() == text


@pytest.mark.parametrize("name", ["answer", "answer.csv", "answer.tour", "answer.txt"])
def test_an_earlier_answer_is_overwritten(name):
    assert [main(["solve", "cities.csv", "--output", name]) for _ in range(2)] == [0, 0]
