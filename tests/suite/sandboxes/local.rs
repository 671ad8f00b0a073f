//! What `local` shows of the host, and what happens when a sandbox is not what it was asked to be.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::path::Path;

use crate::support::backend::Backend;
use crate::support::repo::{BUG, CODE, HARMLESS, Repo, TEST, write};
use crate::support::{Bench, contents, output, text};

/// A bench whose bubblewrap first edits its arguments, which are one to a line, with `sed`.
fn with_a_liar(edit: &str) -> Bench {
    let bench = Backend::LocalAsUser.bench();
    let script = format!(
        "#!/bin/bash\nmapfile -t words < <(printf '%s\\n' \"$@\" | /bin/sed -zE '{edit}')\nexec /usr/bin/bwrap \"${{words[@]}}\"\n"
    );
    output(bench.tool("sh").args([
        "-c",
        "mkdir liar && printf %s \"$1\" >liar/bwrap && chmod +x liar/bwrap",
        "sh",
        &script,
    ]));
    let path = format!("{}/liar:/usr/bin:/bin", bench.path().display());
    bench.env("PATH", &path)
}

#[test]
fn a_sandbox_that_does_not_hold_is_refused_before_anything_runs() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let call_home =
        format!("import socket\nsocket.create_connection(('127.0.0.1', {}))\n", listener.local_addr().unwrap().port());
    let repo = Repo::new(&[CODE, TEST, ("test_call.py", &call_home)], &[BUG]);
    let lies = [
        (r"s/--unshare-net\n//", "network"),
        (r"s/--ro-bind(\n[^\n]*\n.input)/--bind\1/g", "/input/base is not read-only"),
        (r"s/--remount-ro\n.\n//", "/ is not read-only"),
        (r"s/--size\n[0-9]+\n//g", "/tmp has no limit on its size"),
        (r"s/--as-pid-1\n//", "not the first process"),
        (r"s/--proc\n/--tmpfs\n/", "has no /proc"),
    ];
    for (edit, cause) in lies {
        let bench = with_a_liar(edit);
        let said = bench.call(&["run", repo.arg(), "--no-model"]);
        let error = text(&said.stderr);
        assert!(
            said.status.code() == Some(3) && error.contains("nothing was run") && error.contains(cause),
            "{edit}: {error}"
        );
        assert!(listener.accept().is_err() && bench.call(&["doctor", "--no-model"]).status.code() == Some(3));
        if cause == "network" {
            assert_eq!(bench.env("PATH", "/usr/bin").report(&["resume"]).pinned(), ["calc.py:2"]);
        }
    }
}

#[test]
fn without_bubblewrap_no_code_is_run() {
    let bench = Backend::LocalAsRoot.bench();
    let trap = format!("open({:?}, 'w')\n", bench.path().join("ran"));
    let repo = Repo::new(&[CODE, TEST, ("conftest.py", &trap)], &[BUG]);
    bench.call(&["run", repo.arg(), "--no-model"]);
    let bench = bench.env("PATH", "/nowhere");
    for args in [
        &["run", repo.arg(), "--no-model"][..],
        &["replay", "latest"],
        &["replay", "latest", "--shell", "--slice", "compare"],
    ] {
        let said = bench.call(args);
        assert!(
            said.status.code() == Some(3) && text(&said.stderr).contains("apt install bubblewrap"),
            "{}",
            text(&said.stderr)
        );
    }
    assert!(!bench.path().join("ran").exists() && bench.run_dirs().len() == 1);
}

#[test]
fn a_virtual_environment_is_shown_without_its_neighbours_or_its_path() {
    let elsewhere = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    for dir in [tempfile::tempdir().unwrap().path(), elsewhere.path()] {
        let bench = Backend::LocalAsRoot.bench().env("PATH", &format!("{}/bin:/usr/bin", dir.display()));
        output(bench.tool("/usr/bin/python3").args(["-m", "venv", "--without-pip", "--system-site-packages"]).arg(dir));
        let packages = fs::read_dir(dir.join("lib")).unwrap().next().unwrap().unwrap().path().join("site-packages");
        write(dir, &[("diary.txt", "private")]);
        let test = "import os, sys\ndef test_shown():\n    import helper\n    assert not os.path.exists(sys.prefix + '/diary.txt')\n\
                    def test_fails():\n    import helper\n    raise ValueError(helper.__file__)\n";
        let repo = Repo::new(&[CODE, TEST, ("requirements.txt", "helper\n")], &[("test_env.py", test)]);
        let before = bench.run(repo.path(), &[]);
        before.says("/headline", "1 of 3 tests pass");
        before.says("/notes", "installs no dependencies");

        write(&packages, &[("helper.py", "")]);
        let run = bench.run(repo.path(), &[]);
        run.says("/headline", "2 of 3 tests pass");
        run.says("/findings", "ValueError: /host-1/lib/python3");
        assert!(contents(&run.dir).values().all(|bytes| !text(bytes).contains(dir.to_str().unwrap())));
    }
}

#[test]
fn an_interpreter_in_the_input_is_not_run_and_opens_no_folder() {
    let (bench, secrets) = (Backend::LocalAsRoot.bench(), tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
    write(secrets.path(), &[("bin/tool", ""), ("lib/key", "")]);
    let test = format!(
        "import os, sys\ndef test_closed():\n    assert not os.path.exists({:?}) and not os.path.exists(sys.prefix + '/include/key')\n",
        secrets.path()
    );
    let repo = Repo::new(
        &[CODE, TEST],
        &[("test_closed.py", &test), (".venv/pyvenv.cfg", &format!("home = {}/bin\n", secrets.path().display()))],
    );
    fs::create_dir(repo.path().join(".venv/bin")).unwrap();
    symlink(secrets.path().join("bin/tool"), repo.path().join(".venv/bin/python3")).unwrap();
    let bench = bench.env("PATH", &format!("{}:/usr/bin", Path::new(repo.arg()).join(".venv/bin").display()));
    bench.run(repo.path(), &[]).says("/headline", "2 of 2 tests pass");

    fs::remove_dir_all(repo.path().join(".venv")).unwrap();
    let venv = ["-m", "venv", "--without-pip", "--system-site-packages", ".venv"];
    output(bench.tool("/usr/bin/python3").args(venv).current_dir(repo.path()));
    fs::remove_dir_all(repo.path().join(".venv/include")).unwrap();
    symlink(secrets.path().join("lib"), repo.path().join(".venv/include")).unwrap();
    bench.run(repo.path(), &[]).says("/headline", "2 of 2 tests pass");
}

#[test]
fn a_run_replays_in_another_kind_of_sandbox() {
    let bench = Backend::Docker.bench().env("HARNESS_IMAGE", "").env("PATH", "/usr/local/bin:/usr/bin");
    let repo = Repo::new(&[CODE, TEST], &[BUG]);
    assert!(
        bench.refuse(&["run", repo.arg(), "--sandbox", "local", "--image", "any"]).contains("cannot use the image")
    );
    bench.run(repo.path(), &["--sandbox", "local"]);
    let replay = bench.report(&["replay", "latest", "--recorded", "--image", crate::support::backend::SMALL_IMAGE]);
    assert_eq!((replay.exit, replay.trace[0]["sandbox"].as_str()), (0, Some("docker")), "{}", replay.stderr);
}

#[test]
fn what_the_machine_lacks_is_named_and_never_passes_for_no_regression() {
    let bench = Backend::LocalAsUser.bench();
    let hog = ("test_hog.py", "def test_hog():\n    assert b'x' * (400 << 20)\n");
    let run = bench
        .run(Repo::new(&[CODE, TEST, hog, ("harness.toml", "limits.memory = '128 MiB'")], &[HARMLESS]).path(), &[]);
    run.says(
        "/slices/3/reasons",
        "test_hog can show no regression, since even at base it went past the memory limit. limits.memory",
    );
    assert_eq!(bench.report(&["replay", "latest", "--sandbox", "auto"]).trace[0]["sandbox"], "local");

    output(bench.tool("python3").args(["-m", "venv", "--without-pip", "bare"]));
    let path = format!("{}/bare/bin:/usr/bin", bench.path().display());
    let bench = bench.env("PATH", &path);
    let plain = ("test_plain.py", "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): pass\n");
    let run = bench.run(Repo::new(&[CODE, TEST, plain], &[BUG]).path(), &[]);
    run.says("/slices/3/reasons", "pytest is not installed");
    assert!(bench.succeed(&["doctor", "--no-model"]).contains("pip install pytest"));
}
