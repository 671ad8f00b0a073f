//! Finds Podman as its own client does, and starts its service when none is listening.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};
use bollard::Docker;
use bollard::models::SystemInfo;
use serde::Deserialize;

use super::Location;
use super::address::{Address, greet_podman, greet_socket};
use super::service::Service;
use crate::data::error::Failure;
use crate::data::settings::SandboxKind;
use crate::sandbox::lease::Lease;
use crate::sandbox::{Capacity, Variables};

const START_UP: Duration = Duration::from_secs(60);

pub fn locate(variables: Variables<'_>) -> Result<Location> {
    let at = |address, source: &str, is_named| Location {
        kind: SandboxKind::Podman,
        address,
        source: source.into(),
        is_named,
        fix: format!("start that engine, or unset {source} to use the local Podman"),
    };
    if let Some(name) = variables("CONTAINER_CONNECTION") {
        return Ok(at(connection(&name)?, "CONTAINER_CONNECTION", true));
    }
    if let Some(host) = variables("CONTAINER_HOST") {
        let key = variables("CONTAINER_SSHKEY").filter(|_| host.starts_with("ssh:")).map(PathBuf::from);
        return Ok(at(Address::parse(&host, key, "CONTAINER_HOST")?, "CONTAINER_HOST", true));
    }
    let dir = match rustix::process::geteuid() {
        user if user.is_root() => "/run".into(),
        user => variables("XDG_RUNTIME_DIR").unwrap_or_else(|| format!("/run/user/{}", user.as_raw())),
    };
    Ok(at(Address::Socket(Path::new(&dir).join("podman/podman.sock")), "the default", false))
}

fn client(arguments: &[&str]) -> Result<std::process::Output> {
    Ok(Command::new(program()?).args(arguments).env_remove("CONTAINER_CONNECTION").stdin(Stdio::null()).output()?)
}

fn program() -> Result<PathBuf, Failure> {
    which::which("podman").map_err(|_| {
        Failure::machinery("Podman is not installed")
            .hint("install it with `apt install podman`, `dnf install podman` or `brew install podman`")
    })
}

fn connection(name: &str) -> Result<Address> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Connection {
        name: String,
        #[serde(rename = "URI")]
        uri: String,
        identity: Option<String>,
    }
    let all: Vec<Connection> =
        serde_json::from_slice(&client(&["system", "connection", "list", "--format=json"])?.stdout).unwrap_or_default();
    let found = all.into_iter().find(|connection| connection.name == name).ok_or_else(|| {
        Failure::input(format!("Podman has no connection `{name}`, which CONTAINER_CONNECTION names"))
            .hint("`podman system connection list` lists them")
    })?;
    Ok(Address::parse(
        &found.uri,
        found.identity.filter(|key| !key.is_empty()).map(PathBuf::from),
        "CONTAINER_CONNECTION",
    )?)
}

/// For when nothing answers at the default socket. Only with `may_boot` is a virtual machine started.
pub async fn start(lease: &Lease, may_boot: bool) -> Result<(Docker, Option<Service>)> {
    if !cfg!(target_os = "linux") {
        return Ok((machine(may_boot).await?, None));
    }
    let mut podman = Command::new(program()?);
    // crun, Podman's first choice, refuses hybrid cgroups.
    if Path::new("/sys/fs/cgroup/unified").exists() && which::which("runc").is_ok() {
        podman.args(["--runtime", "runc"]);
    }
    if let Some(monitor) = monitor(&lease.folder()?) {
        podman.arg("--conmon").arg(monitor);
    }
    let serving = |socket: &str| {
        podman.args(["system", "service", "--time=0", &format!("unix://{socket}")]);
        podman
    };
    let (docker, service) = Service::start(lease, serving, greet_podman, START_UP).await.map_err(|said| {
        Failure::machinery(format!("Podman's service did not start: {said:#}")).hint("`podman info` should work first")
    })?;
    Ok((docker, Some(service)))
}

/// A stand-in for conmon that saves a fifth of a container's cost, where `dir` allows programs.
fn monitor(dir: &Path) -> Option<PathBuf> {
    const PLACES: &str = "/usr/libexec/podman:/usr/local/libexec/podman:/usr/local/lib/podman:/usr/bin:/usr/local/bin";
    let path = dir.join("conmon");
    symlink(which::which_in("conmon", Some(PLACES), "/").ok()?, path.with_extension("real")).ok()?;
    fs::write(&path, include_str!("monitor.sh")).ok()?;
    fs::set_permissions(&path, Permissions::from_mode(0o700)).ok()?;
    which::which(path).ok()
}

/// Off Linux, Podman runs in a virtual machine.
async fn machine(may_boot: bool) -> Result<Docker> {
    let inspected = client(&["machine", "inspect", "--format", "{{.ConnectionInfo.PodmanSocket.Path}}"])?;
    ensure!(
        inspected.status.success(),
        Failure::machinery("Podman has no machine").hint("create one with `podman machine init --now`")
    );
    let socket = PathBuf::from(String::from_utf8_lossy(&inspected.stdout).trim());
    if may_boot && greet_socket(&socket).await.is_err() {
        client(&["machine", "start"])?;
    }
    let stopped =
        |_| Failure::machinery("Podman's machine is not running").hint("start it with `podman machine start`");
    Ok(greet_socket(&socket).await.map_err(stopped)?)
}

/// What `/info` would say of the Podman of this machine, for which it takes a third of a second.
pub fn local_info() -> SystemInfo {
    let Capacity { cpus, memory } = Capacity::of_this_machine();
    SystemInfo {
        architecture: Some(std::env::consts::ARCH.into()),
        ncpu: cpus.try_into().ok(),
        mem_total: memory.try_into().ok(),
        security_options: Path::new("/sys/fs/selinux/enforce").exists().then(|| vec!["name=selinux".into()]),
        ..SystemInfo::default()
    }
}
