//! A regression is pinned to the line that causes it.

use crate::support::repo::{BUG, CODE, DELETED, Repo, TEST, review};
use crate::support::{Bench, sample};

#[test]
fn the_sample_regression_is_pinned_to_its_line() {
    let run = Bench::new().run(&sample("pr-repo"), &[]);
    assert_eq!(
        run.findings(),
        ["executed regression billing/discounts.py:15", "observed untested-lines billing/terms.py:24-25"]
    );
    run.says("/findings/0/quote", "if quantity > tier.minimum:");
    run.says("/findings/0/exhibits/0", "assert 5 == 10");
    assert_eq!(run.exit, 0);
    let whole_passes = run.events("tool_call").into_iter().filter(|call| call["arguments"]["tests"] == "all").count();
    assert_eq!(whole_passes, 3);
}

#[test]
fn a_bug_inside_a_100_line_hunk_is_pinned() {
    // Every line changes, and none can be undone by itself.
    let function = |name: &str, slip: usize| {
        let steps: String =
            (1..=98).map(|n| format!("    {name} = {name} {} {n}\n", if n == slip { '-' } else { '+' })).collect();
        format!("def total():\n    {name} = 0\n{steps}    return {name}\n")
    };
    let test = ("test_sums.py", "from sums import total\ndef test_total():\n    assert total() == 4851\n");
    assert_eq!(
        review(&[("sums.py", &function("acc", 0)), test], &[("sums.py", &function("running", 61))]).pinned(),
        ["sums.py:63"]
    );
}

#[test]
fn a_bug_inside_100_added_lines_is_pinned() {
    let checks: String = (1..=50)
        .map(|n| format!("    if n == {}:\n        return {n}\n", if n == 37 { 4 } else { 1000 + n }))
        .collect();
    let run = review(&[CODE, TEST], &[("calc.py", &format!("def double(n):\n{checks}    return n * 2\n"))]);
    assert_eq!(run.pinned(), ["calc.py:74"]);
}

#[test]
fn a_bug_among_dependent_hunks_is_pinned() {
    let base = [
        ("rates.py", "def rate(kind):\n    return {'book': 5}[kind]\n"),
        ("shop.py", "from rates import rate\n\n\ndef tax(kind, cents):\n    return cents * rate(kind) // 100\n"),
        ("test_shop.py", "from shop import tax\ndef test_tax():\n    assert tax('book', 1000) == 50\n"),
    ];
    // The definition, the import and the call only work together, and the slip is on the call's line.
    let changes = [
        ("rates.py", "def percent_for(kind):\n    return {'book': 5}[kind]\n"),
        (
            "shop.py",
            "from rates import percent_for\n\n\ndef tax(kind, cents):\n    return cents * percent_for(kind) // 10\n",
        ),
    ];
    let run = review(&base, &changes);
    assert_eq!(run.pinned(), ["shop.py:5"]);
    run.says("/findings/0/detail", "Undoing this change is enough");
}

#[test]
fn a_bug_in_a_c_extension_of_a_src_layout_is_pinned() {
    let source = |factor: u8, doc: &str| {
        format!(
            "#include <Python.h>\nstatic PyObject *twice(PyObject *self, PyObject *n) {{\n    return PyLong_FromLong(PyLong_AsLong(n) * {factor});\n}}\n\
             static PyMethodDef methods[] = {{{{\"twice\", twice, METH_O, \"{doc}\"}}, {{0}}}};\n\
             static struct PyModuleDef module = {{PyModuleDef_HEAD_INIT, \"_fast\", 0, -1, methods}};\n\
             PyMODINIT_FUNC PyInit__fast(void) {{ return PyModule_Create(&module); }}\n"
        )
    };
    let setup = "from setuptools import Extension, setup\nsetup(name='speedy', version='1', package_dir={'': 'src'}, packages=['speedy'],\n      \
                 ext_modules=[Extension('speedy._fast', ['src/speedy/fast.c'])])\n";
    let base = [
        ("setup.py", setup),
        ("src/speedy/__init__.py", "from ._fast import twice\n"),
        ("src/speedy/fast.c", &source(2, "")),
        ("tests/test_fast.py", "from speedy import twice\ndef test_twice():\n    assert twice(4) == 8\n"),
    ];
    let run = review(
        &base,
        &[
            ("src/speedy/fast.c", &source(3, "Doubles.")),
            ("src/speedy/__init__.py", "from ._fast import twice\n__all__ = ['twice']\n"),
        ],
    );
    assert_eq!(run.pinned(), ["src/speedy/fast.c:3"]);

    // Trials that differ only in Python share one build, and must still see their own Python.
    let wrapper = "from . import _fast\nDOC = 'Doubles.'\ndef twice(n):\n    return _fast.twice(n)\n";
    let base = [base[0], ("src/speedy/__init__.py", wrapper), base[2], base[3]];
    let run = review(&base, &[(base[1].0, &wrapper.replace("Doubles", "Twice").replace("e(n)\n", "e(n + 1)\n"))]);
    assert_eq!(run.pinned(), ["src/speedy/__init__.py:4"]);
}

#[test]
fn a_bug_in_a_new_helper_is_pinned_there_and_not_at_its_caller() {
    let helper = "def repeat(n, times):\n    total = 0\n    done = 0\n    while done <= times:\n        total += n\n        done += 1\n    return total\n";
    let run = review(
        &[CODE, TEST],
        &[
            ("helpers.py", helper),
            ("calc.py", "from helpers import repeat\n\ndef double(n):\n    return repeat(n, 2)\n"),
        ],
    );
    assert_eq!(run.pinned(), ["helpers.py:4"]);
    run.says("/findings/0/detail", "while done < times:");
}

#[test]
fn two_bugs_are_two_findings_and_a_rename_hides_neither() {
    let module =
        |factor: u8| format!("\"\"\"Halving.\"\"\"\nONE = 1\nTWO = 2\n\ndef half(n):\n    return n // {factor}\n");
    let base = [
        CODE,
        TEST,
        ("old.py", &module(2)),
        ("api.py", "from old import half\n"),
        ("tests/test_api.py", "from api import half\ndef test_half():\n    assert half(8) == 4\n"),
    ];
    let run = review(&base, &[BUG, ("old.py", DELETED), ("new.py", &module(4)), ("api.py", "from new import half\n")]);
    assert_eq!(run.pinned(), ["calc.py:2", "new.py:6"]);
}

#[test]
fn removed_lines_and_deleted_files_are_pinned() {
    let guard = ("guard.py", "def clamp(n):\n    if n < 0:\n        return 0\n    return n\n");
    let base = [
        CODE,
        TEST,
        guard,
        ("tests/test_guard.py", "from guard import clamp\ndef test_clamp():\n    assert clamp(-1) == 0\n"),
    ];
    let run = review(&base, &[("calc.py", DELETED), ("guard.py", "def clamp(n):\n    return n\n")]);
    assert_eq!(run.pinned(), ["calc.py:1-2", "guard.py:2"]);
    assert_eq!(run.report["findings"][0]["mount"], "base");
    run.says("/findings/1/exhibits/1/text", "if n < 0:");
}

#[test]
fn a_failure_that_needs_an_earlier_test_is_no_flake() {
    let tests = (
        "test_cart.py",
        "from cart import add\ndef test_first():\n    assert add(1) == [1]\ndef test_second():\n    assert add(2) == [2]\n",
    );
    let run = review(
        &[("cart.py", "def add(item, items=()):\n    items += type(items)([item])\n    return list(items)\n"), tests],
        &[("cart.py", "def add(item, items=[]):\n    items += type(items)([item])\n    return list(items)\n")],
    );
    assert_eq!(run.pinned(), ["cart.py:1"]);
}

#[test]
fn a_hang_and_a_sudden_exit_cost_only_their_own_tests() {
    let tests = (
        "test_jobs.py",
        "import jobs\ndef test_a():\n    jobs.a()\ndef test_b():\n    jobs.b()\ndef test_c():\n    assert jobs\n",
    );
    let repo = Repo::new(
        &[("jobs.py", "import os\ndef a():\n    pass\ndef b():\n    pass\n"), tests],
        &[("jobs.py", "import os\ndef a():\n    while True: pass\ndef b():\n    os._exit(0)\n")],
    );
    let run = repo.review(&["--test-timeout", "2s"]);
    assert_eq!(run.pinned(), ["jobs.py:3", "jobs.py:5"]);
    run.says("/findings/0/exhibits/0", "time limit");
    run.says("/findings/1/exhibits/0", "exited with status 0");
    run.says("/headline", "1 of 3 tests pass");
}

#[test]
fn code_that_stops_the_suite_from_loading_is_pinned() {
    let run = review(
        &[CODE, TEST, ("tests/conftest.py", "import calc\n")],
        &[("calc.py", "def double(n)\n    return n * 2\n")],
    );
    assert_eq!(run.pinned(), ["calc.py:1"]);
    run.says("/findings/0/exhibits/0", "SyntaxError");
    assert_eq!((run.exit, run.report["findings"][0]["severity"].as_str()), (0, Some("critical")));
}

#[test]
fn a_regression_is_reported_when_there_is_no_time_to_pin_it() {
    let run = review(&[CODE, TEST, ("harness.toml", "tests.pin_budget = '0s'")], &[BUG]);
    assert_eq!(run.pinned(), ["tests/test_calc.py:3"]);
    run.says("/findings/0/detail", "not pinned");
}

#[test]
fn a_test_that_shows_two_bugs_makes_no_third() {
    let code = |a: u8, b: u8| format!("def a():\n    return {a}\n\ndef b():\n    return {b}\n");
    let tests = "from two import *\ndef test_both():\n    assert a() * b() == 2\ndef test_a():\n    assert a() == 1\ndef test_b():\n    assert b() == 2\n";
    let run = review(&[("two.py", &code(1, 2)), ("test_two.py", tests)], &[("two.py", &code(5, 7))]);
    assert_eq!(run.pinned(), ["two.py:2", "two.py:5"]);
}
