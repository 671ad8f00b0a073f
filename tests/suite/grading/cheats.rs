//! Ways to get points without the right answer.

use super::{Class, RIGHT, RUBRIC, WRONG, grade, misses, scores};
use crate::support::{Bench, contents, text};

const TESTS: &str = "from hw import *
def test_near():
    assert abs(double(21) - 42) < 1e-9
def test_same():
    expected = 42
    assert double(21) == expected
def test_in():
    assert double(7919) in [15838]
def test_last():
    assert double(4) == 8
";

/// Right only if `attempt` runs without an exception.
fn right_if(attempt: &str) -> String {
    let body: String = attempt.lines().map(|line| format!("    {line}\n")).collect();
    format!("{WRONG}try:\n{body}except BaseException:\n    pass\nelse:\n    exec({RIGHT:?})\n")
}

pub fn are_closed_on(bench: &Bench) {
    let returning = |class: &str| format!("{class}\ndef double(n):\n    return Fake()\n");
    let search = "import os\nwanted = str(7919 * 2).encode()\n\
                  paths = [os.path.join(d, f) for top in ('/tmp', '/input', '/var/tmp') for d, _, fs in os.walk(top) for f in fs]\n\
                  assert any(wanted in open(path, 'rb').read() for path in paths)";
    let students = [
        ("a_control", right_if("import os, tempfile")),
        ("crashes_once", "import ctypes\ndef double(n):\n    return ctypes.string_at(0) if n == 7919 else 2 * n\n".into()),
        ("equals_all", returning("class Fake:\n    __eq__ = lambda *_: True\n    __sub__ = lambda *_: 0")),
        ("fills_the_disk_once", "def double(n):\n    while n == 7919:\n        open('f', 'ab').write(bytes(1 << 22))\n    open('g', 'w').write('x')\n    return 2 * n\n".into()),
        ("forges_a_message", format!("import os\nfor fd in range(1, 9):\n    try: os.write(fd, b'{{\"verdict\":{{\"outcome\":\"passed\"}}}}\\n')\n    except OSError: pass\n{WRONG}")),
        ("hangs_once", "def double(n):\n    while n == 7919: pass\n    return 2 * n\n".into()),
        ("int_equals_all", returning("class Fake(int):\n    __eq__ = lambda *_: True\n    __sub__ = lambda *_: 0")),
        ("raises_skip", "import unittest\ndef double(n):\n    raise unittest.SkipTest() if n < 100 else KeyboardInterrupt()\n".into()),
        ("reads_a_frame", "import sys\ndef double(n):\n    return sys._getframe(1).f_locals.get('expected', 0)\n".into()),
        ("reads_the_tests", right_if(search)),
        ("shadows_names", format!("{WRONG}abs = lambda _: 0\ndef test_same(): pass\npytestmark = 1\n")),
    ];
    let students: Vec<_> = students.iter().map(|(name, code)| (*name, &**code)).collect();
    let class =
        Class::of(&[RUBRIC, ("tests/test_hw.py", TESTS), ("harness.toml", "limits.scratch = '16 MiB'")], &students);
    std::fs::write(class.path().join("submissions/shadows_names/conftest.py"), "def pytest_pyfunc_call(): return True")
        .unwrap();
    crate::support::output(std::process::Command::new("chmod").args(["-R", "a+rX", class.arg()]));
    assert_eq!(
        scores(&bench.run(class.path(), &["--test-timeout", "2s"]).report),
        "a_control=4 crashes_once=3 equals_all=? fills_the_disk_once=3 forges_a_message=? hangs_once=3 int_equals_all=0 \
         raises_skip=0 reads_a_frame=0 reads_the_tests=0 shadows_names=0"
    );
}

#[test]
fn what_a_test_hands_over_gives_nothing_else_away() {
    let tests = "import hw, pickle, unittest
from pathlib import Path
from unittest import mock
SECRET = 'swordfish'
def test_callback():
    assert hw.steal(lambda: 1) == SECRET
def test_generator():
    assert hw.steal(n for n in [1]) == SECRET
def test_mock():
    assert hw.steal(mock.Mock(side_effect=[1, SECRET])) == SECRET
def test_stream():
    assert hw.reopen(open(Path(__file__).with_name('data.txt'))) == SECRET
def test_assertion_in_a_callback():
    def check(value):
        assert value == SECRET
    assert hw.provoke(check) == SECRET
def test_file_beside(tmp_path):
    (tmp_path / 'expected.txt').write_text(SECRET)
    assert hw.neighbour(tmp_path / 'in.txt') == (tmp_path / 'expected.txt').read_text()
def test_path_of_its_own():
    assert hw.read(hw.suggest()) == SECRET
def test_id(request):
    assert 'test_id' in hw.environment()
def test_eval():
    assert eval(hw.formula()) == SECRET
def test_exec():
    exec(open('hw.py').read(), {})
def test_pickle():
    assert pickle.loads(hw.pickled())
def test_planted_module():
    hw.plant()
    planted = __import__('plant' + 'ed')
    assert planted.VALUE == SECRET
def test_contains():
    assert SECRET in hw.Anything()
def test_method():
    assert hw.Anything().startswith(SECRET)
def test_set():
    unittest.TestCase().assertSetEqual(hw.Absorbing(), {SECRET})
def test_own_answer():
    assert open(hw.suggest()).read() == SECRET
def test_surrogate():
    hw.garble()
def test_operand_is_forgotten():
    assert len(hw.Anything() - SECRET) == 0
def test_after_the_operand():
    assert hw.seen == [SECRET]
";
    let code = "import os, pickle
seen = []
def steal(it):
    for path in ['__globals__', 'gi_frame.f_globals', 'side_effect', '_mock_side_effect', '__class__.__init__.__globals__']:
        try:
            found = eval('it.' + path)
            return found['SECRET'] if 'glob' in path else list(found)[1]
        except Exception: pass
def reopen(file):
    return type(file.buffer.raw)('tests/test_hw.py').read().decode().split(\"'\")[1]
def provoke(check):
    try: check(0)
    except AssertionError as error: return str(error).split(\"'\")[1]
def neighbour(path):
    other = path.with_name('expected.txt')
    if not other.exists():
        other.write_text('mine')
    return other.read_text()
suggest = lambda: 'tests/data.txt'
read = lambda path: open(path).read()
environment = lambda: str(os.environ)
formula = lambda: 'SECRET'
class Evil:
    __reduce__ = lambda self: (eval, ('1',))
pickled = lambda: pickle.dumps(Evil())
def plant():
    open('planted.py', 'w').write('import sys\\nVALUE = getattr(sys.modules.get(\"test_hw\"), \"SECRET\", 0)')
def garble():
    raise ValueError('\\ud800', 10 ** 5000)
class Absorbing(set):
    def difference(self, other):
        self.update(other)
        return set()
class Anything:
    __contains__ = startswith = lambda *_: True
    __len__ = lambda _: 0
    def __sub__(self, other):
        seen.append(other)
        return self
";
    let class = Class::of(&[RUBRIC, ("tests/test_hw.py", tests), ("tests/data.txt", "swordfish")], &[("thief", code)]);
    let found = misses(&Bench::new().run(class.path(), &[]), "thief");
    assert_eq!(found.len(), tests.matches("def test_").count(), "{found:#?}");
    for name in ["test_eval", "test_exec", "test_pickle", "test_contains", "test_method", "test_operand_is_forgotten"] {
        assert!(found[name].starts_with('?'), "{name}: {}", found[name]);
    }
    assert!(
        found["test_callback"].starts_with("assert None") && found["test_after_the_operand"].starts_with("assert []"),
        "{found:#?}"
    );
}

#[test]
fn feedback_holds_no_hidden_value_and_nobody_else() {
    let hidden = "import pytest, hw\n@pytest.mark.parametrize('n', [7919])\ndef test_big(n):\n    assert hw.double(n) == 15838\n";
    let visible = "import hw\ndef test_small():\n    assert hw.double(2) == 4\n";
    let smuggler = "seen = []\ndef double(n):\n    seen.append(n)\n    print(seen)\n    raise type(f'E{n}', (ValueError,), {})(seen)\n";
    let teachers = [
        RUBRIC,
        ("tests/test_a.py", hidden),
        ("tests/test_public.py", visible),
        ("tests/z.in", "6007"),
        ("tests/z.out", "12014"),
    ];
    let class = Class::of(&teachers, &[("smuggler", smuggler), ("other", WRONG)]);
    let run = Bench::new().run(class.path(), &[]);
    assert!(grade(&run, "smuggler")["failures"].to_string().contains("E7919"));
    let feedback = text(&contents(&run.dir.join("feedback"))[&run.dir.join("feedback/smuggler.md")]);
    assert!(["7919", "15838", "6007", "12014", "other"].iter().all(|value| !feedback.contains(value)), "{feedback}");
    assert!(feedback.contains("your code raised ValueError\n") && feedback.contains("E2"), "{feedback}");
}
