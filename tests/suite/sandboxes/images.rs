//! The worker gets into any image, by copy or by compiler.

use std::fs;
use std::process::Command;

use crate::dependencies::{USES_IT, index};
use crate::support::backend::{Backend, import};
use crate::support::repo::{BUG, CODE, Repo, TEST};
use crate::support::{Bench, IMAGE, output};

/// Runs `script` in a new folder, which becomes an image.
fn image(bench: &Bench, name: &str, script: &str) -> String {
    let name = format!("localhost/harness-test-{name}");
    output(bench.tool("sh").args(["-ec", &format!("mkdir root; cd root; {script}; tar -cf ../image.tar .")]));
    import(bench, &name, &bench.path().join("image.tar"));
    name
}

#[test]
fn the_worker_needs_no_c_library_of_the_image() {
    let bench = Backend::Docker.bench();
    // As on Alpine, with a glibc beside it that nothing could run on.
    let script = "mkdir -p bin lib lib64 lib/$(uname -m)-linux-gnu; cp /bin/busybox bin; cp -L /lib/ld-musl-* lib; \
                  for name in sh grep; do ln -s busybox bin/$name; done; \
                  for file in lib64/ld-linux-x86-64.so.2 lib/$(uname -m)-linux-gnu/libc.so.6; do echo old >$file; done";
    let command = r#"grep -q '[*] 2' calc.py || bad='<failure/>'; echo "<testsuite><testcase name='t'>$bad</testcase></testsuite>" >junit.xml"#;
    let repo = Repo::new(&[CODE, ("harness.toml", &format!("tests.command = '''{command}'''"))], &[BUG]);
    assert_eq!(bench.run(repo.path(), &["--image", &image(&bench, "musl", script)]).pinned(), ["calc.py:2"]);
}

#[test]
fn an_images_own_volume_is_no_way_round_the_disk_limit() {
    let bench = Backend::Docker.bench();
    let steps = format!("FROM {}\nRUN mkdir -m 777 /data\nVOLUME /data\n", crate::support::backend::SMALL_IMAGE);
    fs::write(bench.path().join("Dockerfile"), steps).unwrap();
    output(
        bench.tool("docker").args(["build", "--tag", "localhost/harness-test-volume", "."]).env("DOCKER_BUILDKIT", "0"),
    );
    let test = "import pytest\ndef test_closed():\n    with pytest.raises(OSError):\n        open('/data/file', 'w')\n";
    let run = bench
        .run(Repo::new(&[CODE], &[("test_volume.py", test)]).path(), &["--image", "localhost/harness-test-volume"]);
    run.says("/headline", "1 of 1 test passes");
}

#[test]
fn docker_installs_dependencies_and_keeps_no_password() {
    let index = index();
    let bench = Backend::Docker.bench().env("PIP_INDEX_URL", &index.uri().replace("//", "//user:s3cr3t-of-the-index@"));
    let settings = ("harness.toml", "image.requirements = ['tiny-math']");
    let run =
        bench.run(Repo::new(&[USES_IT, TEST, settings], &[("calc.py", &USES_IT.1.replace('*', "+"))]).path(), &[]);
    assert_eq!(run.pinned(), ["calc.py:3"]);
    let search = format!("docker save {} | grep -c s3cr3t-of-the-index || true", run.trace[0]["image"]["name"]);
    assert_eq!(output(bench.tool("sh").args(["-c", &search])), "0\n");
}

#[test]
fn the_worker_is_compiled_from_the_sources_that_the_program_carries() {
    let bench = Backend::Docker.bench().env("HARNESS_COMPILE_WORKER", "1");
    let sysroot = output(Command::new("rustc").args(["--print", "sysroot"]));
    let steps = format!(
        "FROM {}\nRUN rm -r /harness\nCOPY . /\nENV PATH=/rust/bin:/usr/bin:/bin CARGO_HOME=/cargo CARGO_NET_OFFLINE=true\n",
        *IMAGE
    );
    let script = r#"
        podman save "$1" | docker load
        mkdir -p rust cargo/registry
        cp -RL "$2/bin" "$2/lib" rust
        home=${CARGO_HOME:-$HOME/.cargo}
        cp -R "$home/registry/index" "$home/registry/cache" cargo/registry
        cp "$home"/config.toml cargo 2>/dev/null || true
        printf %s "$3" >Dockerfile
        DOCKER_BUILDKIT=0 docker build --tag localhost/harness-toolchain .
        rm -r rust cargo
    "#;
    output(bench.tool("sh").args(["-ec", script, "sh", &IMAGE, sysroot.trim(), &steps]));

    let run = bench.run(Repo::new(&[CODE, TEST], &[BUG]).path(), &[]);
    assert_eq!(run.pinned(), ["calc.py:2"]);
    let image = run.trace[0]["image"]["name"].as_str().unwrap();
    let inside = |script| output(bench.tool("docker").args(["run", "--rm", image, "/bin/sh", "-c", script]));
    assert_eq!(inside("ls /harness/bin; grep -c 'hyper-util\\|gix-' /harness/bin/harness || true"), "harness\n0\n");
    bench.succeed(&["doctor", "--no-model"]);
}
