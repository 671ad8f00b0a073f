import asyncio
import importlib
import importlib.util
import inspect
import io
import json
import random
import runpy
import subprocess
import sys
import unittest
from contextlib import redirect_stdout
from pathlib import Path
from unittest import mock

import pytest
import solution
from gradescope_utils.autograder_utils.decorators import weight


def test_capsys_and_input(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("Ada\n"))
    solution.greet()
    assert capsys.readouterr() == ("Who? Hello, Ada\n", "done\n")


def test_patched_input():
    with mock.patch("builtins.input", side_effect=["Bo"]) as asked:  # noqa: SIM117
        with redirect_stdout(io.StringIO()) as out:
            solution.greet()
    asked.assert_called_once_with("Who? ")
    assert out.getvalue() == "Hello, Bo\n"


def test_no_input():
    solution.greet()


def test_patched_print(monkeypatch):
    monkeypatch.setattr("builtins.input", lambda _: "Cy")
    with mock.patch("builtins.print") as printed:
        solution.greet()
    assert printed.call_args_list[0] == mock.call("Hello,", "Cy")


@mock.patch("time.time", return_value=100)
def test_patched_time(_):
    assert solution.age(40) == 60


def test_patches_end():
    assert solution.age(0) > 10**9 and solution.helper() == 0


def test_patched_helper_and_mock_client():
    client = mock.Mock()
    client.get.return_value.json.return_value = {"n": 1}
    with mock.patch("solution.helper", return_value=5):
        assert solution.fetch(client) == 6
    assert solution.fetch(client) == 1
    client.get.assert_called_with("/n")


def test_fake_client():
    class Client:
        def get(self, path):
            return self

        def json(self):
            return {"n": 7}

    assert solution.fetch(Client()) == 7


def test_patched_method():
    with mock.patch.object(solution.Stack, "pop", return_value="faked"):
        assert solution.Stack().pop() == "faked"
    assert solution.Stack([1]).pop() == 1
    with mock.patch("solution.random.randint", return_value=4):
        assert solution.roll() == 4


def test_patched_open():
    with mock.patch("builtins.open", mock.mock_open(read_data="a b c")):
        assert solution.word_count("anything") == 3


def test_monkeypatch(monkeypatch):
    monkeypatch.setattr(solution, "LIMIT", 10)
    monkeypatch.setenv("MODE", "fast")
    monkeypatch.setitem(solution.CONFIG, "loud", True)
    monkeypatch.setattr(sys, "argv", ["prog", "-v"])
    assert solution.capped(7) == 7 and solution.setting() == ("fast", True, ["-v"])


def test_monkeypatch_ends():
    assert solution.capped(7) == 3 and solution.setting()[:2] == (None, False)


def test_seed():
    random.seed(5)
    expected = [random.randint(1, 10**6) for _ in range(1500)]
    random.seed(5)
    assert [solution.roll(), random.randint(1, 10**6), solution.roll()] == expected[:3]
    random.seed(5)
    assert [solution.roll() for _ in range(1000)] == expected[:1000]
    assert random.randint(1, 10**6) == expected[1000]


def test_tmp_path(tmp_path):
    (tmp_path / "in.txt").write_text("a b")
    assert solution.word_count(tmp_path / "in.txt") == 2
    (tmp_path / "in.txt").write_text("abc")
    assert solution.word_count(str(tmp_path / "in.txt")) == 1
    solution.save(tmp_path / "answer.json", {"a": 1})
    assert json.loads((tmp_path / "answer.json").read_text()) == {"a": 1}


def test_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("here.txt").write_text("x y z")
    solution.save("out.json", [solution.word_count("here.txt")])
    assert Path("out.json").read_text() == "[3]"


def test_data_file_and_stream():
    assert solution.word_count(Path(__file__).parent / "data" / "words.txt") == 3
    assert solution.rows(io.StringIO("a,b\n")) == [["a", "b"]]


def test_source_and_signature():
    assert "factorial(n - 1)" in inspect.getsource(solution.factorial)
    assert "def push" in inspect.getsource(solution.Stack)
    assert "import abc" in inspect.getsource(solution)
    assert str(inspect.signature(solution.capped)) == "(n: int, by: int = 1) -> int"
    assert solution.capped.__doc__ == "Never above LIMIT." and inspect.isfunction(solution.capped)
    assert "factorial" in solution.factorial.__code__.co_names


def test_wrong_source():
    assert "while" in inspect.getsource(solution.factorial)


def test_subprocess():
    command = [sys.executable, "script.py", "x"]
    done = subprocess.run(command, input="Di\n", text=True, capture_output=True, timeout=20)
    assert (done.returncode, done.stdout) == (0, "Name: Hello, Di x\n")
    with pytest.raises(subprocess.CalledProcessError):
        subprocess.check_output(command, input=b"nobody\n")


def test_runpy(capsys):
    with mock.patch("builtins.input", return_value="Ed"), mock.patch("sys.argv", ["script.py"]):
        assert runpy.run_path("script.py", run_name="__main__")["name"] == "Ed"
        runpy.run_module("script", run_name="__main__")
    assert capsys.readouterr().out == "Hello, Ed\n" * 2


def test_import_and_reload(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("a\nb\nc\n"))
    script = importlib.import_module("script")
    assert script.name == "a" and importlib.reload(script).name == "b"
    del sys.modules["script"]
    assert importlib.import_module("script").name == "c"


def test_load_by_path():
    spec = importlib.util.spec_from_file_location("circle", "shapes/circle.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    assert module.area(1) == 3


def test_package():
    import shapes.circle
    from shapes import area

    assert shapes.circle.area is area and area(2) == 12


def test_missing_name():
    from solution import absent  # noqa: F401


def test_logs_and_warnings(caplog):
    with pytest.warns(DeprecationWarning, match="old"):
        solution.noisy()
    assert caplog.record_tuples == [("app", 30, "careful")]


def test_coroutine():
    assert asyncio.run(solution.later(3)) == 3


class TestInUnittest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.stack = solution.Stack()

    @weight(1)
    def test_assertions(self):
        self.assertIsInstance(self.stack, solution.Stack)
        self.assertRaises(solution.TooFull, solution.Stack([1, 2, 3]).push, 4)
        self.assertCountEqual(solution.Stack([2, 1]), [1, 2])
        self.assertAlmostEqual(solution.total([0.1, 0.2]), 0.3)

    @weight(1)
    def test_wrong(self):
        self.assertEqual(solution.total([1]), 2)

    def test_wrong_subtest(self):
        for n in (1, 2):
            with self.subTest(n=n):
                self.assertEqual(solution.identity(n), 1)
