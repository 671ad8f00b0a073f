//! Each kind of sandbox, as a user of it has it.

use std::fs;
use std::os::unix::fs::chown;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use super::{Bench, data, eventually, output};

/// Python, pytest and pip, and little else.
pub const SMALL_IMAGE: &str = "localhost/harness-test-small";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Backend {
    PodmanAsRoot,
    PodmanAsUser,
    Docker,
    LocalAsRoot,
    LocalAsUser,
    Kubernetes,
}

impl Backend {
    pub fn bench(self) -> Bench {
        static ROOT: LazyLock<()> = LazyLock::new(|| prepare(&podman()));
        static USER: LazyLock<()> = LazyLock::new(|| prepare(&as_user(podman())));
        assert!(rustix::process::geteuid().is_root(), "these tests need root; scripts/test runs them with sudo");
        match self {
            Self::PodmanAsRoot => (LazyLock::force(&ROOT), podman()).1,
            Self::PodmanAsUser => (LazyLock::force(&USER), as_user(podman())).1,
            Self::Docker => DOCKER.bench(Bench::new()),
            Self::Kubernetes => (LazyLock::force(&ROOT), super::cluster::CLUSTER.bench()).1,
            Self::LocalAsRoot => local(),
            Self::LocalAsUser => as_user(local()),
        }
    }
}

fn podman() -> Bench {
    Bench::new().env("HARNESS_SANDBOX", "podman").env("HARNESS_IMAGE", SMALL_IMAGE)
}

fn local() -> Bench {
    let mut bench = Bench::new().env("HARNESS_SANDBOX", "local").env("PATH", "/usr/bin:/bin");
    bench.client = None;
    bench
}

fn as_user(mut bench: Bench) -> Bench {
    static ENTRY: LazyLock<String> = LazyLock::new(|| output(Command::new("getent").args(["passwd", "harness-test"])));
    let fields: Vec<_> = ENTRY.split(':').collect();
    let (user, group) = (fields[2].parse().unwrap(), fields[3].parse().unwrap());
    // Podman insists on the same folder every time, and the checkout may be closed to this user.
    let (runtime, program) = ("/tmp/harness-test-runtime", bench.path().join("harness"));
    fs::create_dir_all(runtime).unwrap();
    output(Command::new("cp").args([&bench.program, &program]));
    for dir in [Path::new(runtime), bench.path()] {
        chown(dir, Some(user), Some(group)).unwrap();
    }
    (bench.user, bench.program) = (Some((user, group)), program);
    bench
        .env("HOME", fields[5])
        .env("XDG_RUNTIME_DIR", runtime)
        .env("STORAGE_DRIVER", "overlay")
        .env("XDG_DATA_HOME", "")
}

pub fn import(bench: &Bench, name: &str, tar: &Path) {
    output(bench.tool(bench.client.unwrap()).args(["import", "-", name]).stdin(fs::File::open(tar).unwrap()));
}

fn prepare(bench: &Bench) {
    if !bench.tool(bench.client.unwrap()).args(["image", "inspect", SMALL_IMAGE]).output().unwrap().status.success() {
        import(bench, SMALL_IMAGE, &data("test-image.tar"));
    }
    bench.succeed(&["image", "build"]);
}

pub static DOCKER: LazyLock<Docker> = LazyLock::new(Docker::start);

/// A Docker Engine of the tests' own. It ends, and removes its files, when they do.
pub struct Docker {
    keeper: Child,
    dir: PathBuf,
}

impl Docker {
    pub fn start() -> Self {
        let dir = tempfile::Builder::new().prefix("harness-docker-").tempdir().unwrap().keep();
        fs::create_dir(dir.join("unshared")).unwrap();
        fs::write(dir.join("daemon.json"), "{}").unwrap();
        let script = r#"
            mount -t tmpfs none /run && mount -t tmpfs none "$1/unshared" || exit
            dockerd --bridge=none --iptables=false --ip-forward=false --exec-opt native.cgroupdriver=cgroupfs \
                --cgroup-parent "/${1##*/}" --config-file "$1/daemon.json" --data-root "$1/data" -H "unix://$1/docker.sock" &
            read -r _
            kill $! && wait
            umount "$1/unshared"
            rm -rf "$1"
            rmdir /sys/fs/cgroup/"${1##*/}" /sys/fs/cgroup/*/"${1##*/}"
        "#;
        let mut keeper = Command::new("unshare");
        keeper.args(["--mount", "setsid", "sh", "-c", script, "sh"]).arg(&dir).stdin(Stdio::piped());
        let keeper = keeper.stdout(Stdio::null()).stderr(fs::File::create(dir.join("log")).unwrap()).spawn().unwrap();
        let docker = Self { keeper, dir };
        let bench = docker.bench(Bench::new());
        eventually("Docker answers", || {
            bench.tool("docker").arg("version").output().unwrap().status.success().then_some(())
        });
        prepare(&bench);
        docker
    }

    pub fn socket(&self) -> PathBuf {
        self.dir.join("docker.sock")
    }

    pub fn host(&self) -> String {
        format!("unix://{}", self.socket().display())
    }

    pub fn bench(&self, mut bench: Bench) -> Bench {
        bench.client = Some("docker");
        bench.env("HARNESS_SANDBOX", "docker").env("HARNESS_IMAGE", SMALL_IMAGE).env("DOCKER_HOST", &self.host())
    }

    /// The engine has an empty folder here, as Colima's machine has outside the home folder.
    pub fn unshared(&self) -> PathBuf {
        self.dir.join("unshared")
    }

    /// What the engine sees at a path.
    pub fn own(&self, path: &Path) -> PathBuf {
        format!("/proc/{}/root{}", self.keeper.id(), path.display()).into()
    }

    /// Gives all containers together this much, as a small virtual machine would.
    pub fn shrink_to(&self, bytes: u64) {
        let (name, root) = (self.dir.file_name().unwrap(), Path::new("/sys/fs/cgroup"));
        let v1 = root.join("memory").exists();
        let group = if v1 { root.join("memory").join(name) } else { root.join(name) };
        fs::create_dir_all(&group).unwrap();
        fs::write(group.join(if v1 { "memory.limit_in_bytes" } else { "memory.max" }), bytes.to_string()).unwrap();
        let _ = fs::write(group.join(if v1 { "memory.swappiness" } else { "memory.swap.max" }), "0");
    }
}

impl Drop for Docker {
    /// Waiting ends the keeper's input.
    fn drop(&mut self) {
        let _ = self.keeper.wait();
    }
}
