//! The containers' policy in bubblewrap's words. The worker checks the outcome from inside.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::tools::Tools;
use crate::data::error::Failure;
use crate::data::protocol::{INPUT_DIR, NOBODY, PYTHON_DIR, WRITABLE_DIRS};
use crate::data::text::{decode, tail};
use crate::sandbox::{Cell, program};

const OR_AN_ENGINE: &str = "or install Podman or Docker";

pub struct Bubblewrap {
    program: PathBuf,
    /// What is the same for every worker.
    arguments: Vec<OsString>,
    path: OsString,
    host_paths: Vec<PathBuf>,
}

/// The folders that a bind makes for itself are closed to other users.
fn read_only(source: impl AsRef<OsStr>, target: impl AsRef<Path>) -> [OsString; 5] {
    let (target, parent) = (target.as_ref(), target.as_ref().parent().unwrap_or(Path::new("/")));
    ["--dir".into(), parent.into(), "--ro-bind".into(), source.as_ref().into(), target.into()]
}

impl Bubblewrap {
    /// Succeeds only once a process has really started in it. `own` holds `python/` and `etc/`.
    pub fn new(tools: &Tools, own: &Path) -> Result<Self, Failure> {
        let cannot = |why: &str| Failure::machinery(format!("the input's code cannot be run, since {why}"));
        if !cfg!(target_os = "linux") {
            return Err(cannot("the local sandbox confines nothing on this system")
                .hint("install an engine with `brew install colima`, then run `colima start`"));
        }
        let program = which::which("bwrap").map_err(|_| {
            cannot("bubblewrap is not installed")
                .hint(format!("run `apt install bubblewrap` or `dnf install bubblewrap`, {OR_AN_ENGINE}"))
        })?;
        let user = match rustix::process::geteuid().is_root() {
            // The worker uses these two to stop being root, and so loses them.
            true => "--cap-drop ALL --cap-add CAP_SETUID --cap-add CAP_SETGID".to_owned(),
            false => format!("--unshare-user --uid {NOBODY} --gid {NOBODY}"),
        };
        let walls = "--unshare-net --unshare-pid --unshare-ipc --unshare-uts --unshare-cgroup-try --hostname sandbox \
                     --as-pid-1 --new-session --die-with-parent --proc /proc --dev /dev --chdir /";
        let mut arguments: Vec<OsString> = user.split(' ').chain(walls.split(' ')).map(Into::into).collect();
        for (source, target) in &tools.shown {
            match source.read_link() {
                Ok(link) if source.parent() == Some(Path::new("/")) => {
                    arguments.extend(["--symlink".into(), link.into(), target.into()])
                }
                _ => arguments.extend(read_only(source, target)),
            }
        }
        arguments
            .extend(tools.user_base.iter().flat_map(|base| ["--setenv".into(), "PYTHONUSERBASE".into(), base.into()]));
        let own_files = ["passwd", "group", "hosts"].map(|name| (own.join("etc").join(name), format!("/etc/{name}")));
        // bubblewrap would take /proc/self for itself.
        let real = |path: PathBuf| path.canonicalize().unwrap_or(path);
        let program_files =
            program::files().into_iter().map(|(name, path)| (real(path), format!("{}/{name}", program::DIR)));
        for (source, target) in program_files.chain(own_files).chain([(own.join("python"), PYTHON_DIR.into())]) {
            arguments.extend(read_only(source, target));
        }
        let bubblewrap = Self { program, arguments, path: tools.path.clone(), host_paths: tools.private.clone() };
        match bubblewrap.command(1 << 20, &[]).arg("--version").stdin(Stdio::null()).output() {
            Ok(tried) if tried.status.success() => Ok(bubblewrap),
            tried => {
                let said =
                    tried.map_or_else(|error| error.to_string(), |tried| tail(decode(&tried.stderr).trim(), 300));
                Err(cannot(&format!("bubblewrap does not work here: {said}"))
                    .hint(format!("{}, {OR_AN_ENGINE}", fix(&said))))
            }
        }
    }

    fn command(&self, scratch: u64, mounts: &[OsString]) -> Command {
        let mut command = Command::new(&self.program);
        command
            .env_clear()
            .env("PATH", &self.path)
            .env("LANG", "C.UTF-8")
            .current_dir("/")
            .args(&self.arguments)
            .args(mounts);
        for dir in WRITABLE_DIRS {
            command.args(["--dir", dir, "--perms", "1777", "--size", &scratch.to_string(), "--tmpfs", dir]);
        }
        command.args(["--remount-ro", "/dev", "--remount-ro", "/", "--"]).args(program::command());
        command
    }

    pub fn worker(&self, cell: &Cell<'_>) -> Command {
        let mounts: Vec<_> =
            cell.mounts.iter().flat_map(|(name, source)| read_only(source, format!("{INPUT_DIR}/{name}"))).collect();
        let mut command = self.command(cell.ceiling.scratch, &mounts);
        command.arg("worker").args(&self.host_paths);
        command
    }
}

fn fix(said: &str) -> &'static str {
    let is_set = |name: &str, value: &str| {
        std::fs::read_to_string(format!("/proc/sys/{name}")).is_ok_and(|found| found.trim() == value)
    };
    if said.contains("Unknown option") {
        "upgrade bubblewrap to 0.7 or later"
    } else if is_set("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "let it make user namespaces with `sudo apt install apparmor-profiles && sudo ln -s \
         /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && sudo systemctl reload apparmor`"
    } else if is_set("kernel/unprivileged_userns_clone", "0") {
        "allow user namespaces with `sudo sysctl kernel.unprivileged_userns_clone=1`"
    } else if is_set("user/max_user_namespaces", "0") {
        "allow user namespaces with `sudo sysctl user.max_user_namespaces=15000`"
    } else {
        "run harness where it may make namespaces, which most containers forbid"
    }
}
