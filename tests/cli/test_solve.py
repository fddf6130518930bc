import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import termios
from pathlib import Path

import numpy as np
import pytest

from jaxanneal.cli import main

EXAMPLE = Path(__file__).parents[2] / "examples/planted.gset"
EDGES = np.loadtxt(EXAMPLE, dtype=int, skiprows=3)
OPTIMUM = int(EXAMPLE.read_text().splitlines()[1].split()[-1])


def cut(solution):
    signs = np.array(solution)[EDGES[:, :2] - 1]
    return EDGES[signs[:, 0] != signs[:, 1], 2].sum()


@pytest.fixture
def solve(capsys):
    def run(*arguments):
        assert main(["solve", *map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def test_the_example_is_solved_and_saved(solve, tmp_path):
    report = solve(EXAMPLE, "--output", tmp_path / "out.json")
    assert report["objective"] == cut(report["solution"]) == OPTIMUM
    assert (report["sense"], report["stopped"], report["sweeps"]) == ("max", "schedule", 1000)
    assert json.loads((tmp_path / "out.json").read_text()) == report


def test_the_plain_report(capsys):
    assert main(["solve", str(EXAMPLE)]) == 0
    output = capsys.readouterr()
    assert output.out.startswith(f"cut: {OPTIMUM} (maximised)\n") and not output.err


def test_seeds(solve):
    first, again, other = (solve(EXAMPLE, "--sweeps", 2, "--seed", seed)["solution"] for seed in (2**32, 2**32, 0))
    assert first == again != other


@pytest.mark.slow
def test_a_qubo_in_both_senses_is_exact_past_float32(solve, tmp_path):
    path = tmp_path / "q.qubo"
    path.write_text("p qubo 0 3 3 1\n0 0 -100000001\n1 1 -2\n2 2 5\n0 1 1000\n")
    assert [solve(path)[name] for name in ("objective", "sense", "solution")] == [-100000001, "min", [1, 0, 0]]
    assert [solve(path, "--maximize")[name] for name in ("objective", "sense", "solution")] == [5, "max", [0, 0, 1]]
    near_miss = solve(path, "--target", -100000002, "--sweeps", 3000)  # float32 cannot tell this from the optimum
    assert (near_miss["stopped"], near_miss["objective"]) == ("schedule", -100000001)


def test_a_target_ends_the_search(solve):
    report = solve(EXAMPLE, "--target", OPTIMUM // 2, "--sweeps", 10**6)
    assert report["stopped"] == "target" and report["sweeps"] < 10**4
    assert solve(EXAMPLE, "--target", OPTIMUM, "--time-limit", 100)["objective"] == OPTIMUM


@pytest.mark.parametrize("sweeps", [[], ["--sweeps", 10**7]])
@pytest.mark.slow
def test_a_time_limit_is_used_and_ends_the_search(solve, sweeps):
    report = solve(EXAMPLE, "--time-limit", 1, *sweeps)
    assert report["stopped"] == "time-limit" and report["sweeps"] < 10**7
    assert report["seconds"] >= (0.5 if sweeps else 1)  # a run that cools by the clock aims to end before the limit
    assert report["objective"] == cut(report["solution"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing"], "missing: No such file"),
        (["."], "Is a directory"),
        (["bad"], "bad, line 2"),
        ([EXAMPLE, "--problem", "2"], "no problem 2"),
        ([EXAMPLE, "--format", "qubo"], "p qubo"),
        ([EXAMPLE, "--replicas", "99999999"], "limit"),
        ([EXAMPLE, "--output", "nowhere/out"], "folder is missing"),
        (["out", "--output", "out"], "is the problem file"),
        ([EXAMPLE, "--plot", "run.txt"], "must end in"),
        ([EXAMPLE, "--plot", "out"], "the same file"),
    ],
)
def test_bad_input_gets_one_line_and_overwrites_nothing(tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    Path("bad").write_text("2 1\n1 two 1\n")
    Path("out").write_text("precious")
    assert main(["solve", "--output", "out", *map(str, arguments)]) == 1
    output = capsys.readouterr()
    assert not output.out and output.err.count("\n") == 1 and cause in output.err
    assert Path("out").read_text() == "precious"


@pytest.mark.parametrize("flag", ["--sweeps=0", "--replicas=x", "--seed=-1", "--time-limit=nan", "--target=inf"])
def test_bad_flags(flag, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["solve", str(EXAMPLE), flag])
    assert f"{flag.split('=')[0]}: expected" in capsys.readouterr().err


@pytest.mark.slow
def test_a_terminal_gets_a_bar_and_ctrl_c_reports_the_best_so_far():
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    command = [sys.executable, "-m", "jaxanneal", "solve", EXAMPLE, "--sweeps", "10000000", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal) as process:
        os.close(terminal)
        try:
            shown = b""
            while shown.count(b"/10000000") < 3:
                shown += os.read(screen, 1024)
            process.send_signal(signal.SIGINT)
            report = json.loads(process.communicate(timeout=60)[0])
        finally:
            process.kill()
            os.close(screen)
    assert (process.returncode, report["stopped"]) == (130, "interrupt")
    assert report["objective"] == cut(report["solution"])


@pytest.mark.slow
def test_mean_field(solve):
    report = solve(EXAMPLE, "--method", "mean-field")
    assert report["objective"] == cut(report["solution"]) > 0.97 * OPTIMUM
    assert report["method"] == "mean-field"
    assert report["solution"] != solve(EXAMPLE, "--method", "mean-field", "--sweeps", 1)["solution"]


@pytest.mark.parametrize("method", ["tempering", "population"])
@pytest.mark.slow
def test_equilibrium_methods_stop_at_a_target_or_a_time_limit(solve, method):
    report = solve(EXAMPLE, "--method", method, "--target", OPTIMUM, "--time-limit", 100)
    assert (report["objective"], cut(report["solution"]), report["stopped"]) == (OPTIMUM, OPTIMUM, "target")
    assert solve(EXAMPLE, "--method", method, "--time-limit", 0.5)["stopped"] == "time-limit"
    assert solve(EXAMPLE, "--method", method, "--sweeps", 3)["sweeps"] == 3


@pytest.mark.slow
def test_a_tour_is_solved_saved_and_resumed(solve, tmp_path, capsys):
    cities, tour = tmp_path / "cities.csv", tmp_path / "best.tour"
    cities.write_text("name,x,y\nA,0,0\nC,3,4\nB,3,0\nD,0,4\n")
    report = solve(cities, "--output", tour)
    assert (report["objective"], report["sense"]) == (14, "min")
    assert (report["solution"], "".join(report["names"])) in (([1, 3, 2, 4], "ABCD"), ([1, 4, 2, 3], "ADCB"))
    assert solve(cities, "--start", tour, "--sweeps", 1)["solution"] == report["solution"]
    for arguments, cause in [
        ([cities, "--maximize"], "always minimised"),
        ([cities, "--method", "mean-field"], "for cuts"),
        ([EXAMPLE, "--output", tour], "is for tours"),
        ([tour], "no distances"),
    ]:
        assert main(["solve", *map(str, arguments)]) == 1 and cause in capsys.readouterr().err


@pytest.mark.parametrize(("name", "optimum"), [("br17.atsp", 39), ("ulysses16.tsp", 6859)])
@pytest.mark.slow
def test_tsplib_optima(solve, data, name, optimum):
    assert solve(data / "tsplib" / name)["objective"] == optimum


@pytest.mark.parametrize("flags", [[], ["--method", "tempering", "--sweeps", 3]])
def test_a_picture_is_saved(solve, tmp_path, flags):
    path = shutil.copy(EXAMPLE, tmp_path / "$a_$.gset")  # not valid as mathematics, so it must stay text
    report = solve(path, "--plot", tmp_path / "run.svg", *flags)
    assert f"$a_$.gset: cut {report['objective']}" in (tmp_path / "run.svg").read_text()


@pytest.mark.slow
def test_a_time_limit_recombines_to_the_proven_optimum_of_a_glass(solve, data):
    report = solve(data / "spinglass/t2g15_5555", "--time-limit", 200, "--target", 15051133)
    assert report["objective"] == 15051133
