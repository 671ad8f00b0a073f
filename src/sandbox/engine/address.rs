//! Where an engine listens, and how to reach it there.

use std::fmt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use bollard::{API_DEFAULT_VERSION, Docker};
use reqwest::Url;

use super::service::Service;
use crate::data::error::Failure;
use crate::sandbox::lease::Lease;

const REQUEST_SECONDS: u64 = 600;
pub const GREETING: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, PartialEq)]
pub enum Address {
    Socket(PathBuf),
    /// `certificates` is a folder with `ca.pem`, `cert.pem` and `key.pem`.
    Tcp {
        url: Url,
        certificates: Option<PathBuf>,
    },
    Ssh {
        url: Url,
        identity: Option<PathBuf>,
    },
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Socket(path) => write!(f, "{}", path.display()),
            Self::Tcp { url, .. } | Self::Ssh { url, .. } => write!(f, "{url}"),
        }
    }
}

impl Address {
    /// `key` is for whichever kind of address needs one. `source` says where `host` was written.
    pub fn parse(host: &str, key: Option<PathBuf>, source: &str) -> Result<Self, Failure> {
        if let Some(path) = host.strip_prefix("unix:") {
            return Ok(Self::Socket(path.strip_prefix("//").unwrap_or(path).into()));
        }
        let url = Url::parse(&if host.contains("://") { host.to_owned() } else { format!("tcp://{host}") });
        match url.ok().filter(|url| url.has_host() && url.password().is_none()) {
            Some(url) if url.scheme() == "tcp" => Ok(Self::Tcp { url, certificates: key }),
            Some(url) if url.scheme() == "ssh" => Ok(Self::Ssh { url, identity: key }),
            _ => Err(Failure::input(format!("{source} does not name an engine"))
                .hint("write unix://PATH, tcp://HOST:PORT or ssh://USER@HOST, with no password")),
        }
    }

    pub fn is_on_this_machine(&self) -> bool {
        match self {
            Self::Socket(_) => true,
            Self::Tcp { url, .. } | Self::Ssh { url, .. } => {
                let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
                host == "localhost" || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
            }
        }
    }

    /// Connects only if an engine really answers: a socket file can outlive its engine.
    pub async fn greet(&self, lease: &Lease) -> Result<(Docker, Option<Service>)> {
        let docker = match self {
            Self::Socket(path) => return Ok((greet_socket(path).await?, None)),
            Self::Tcp { url, certificates } => {
                let host =
                    |port| format!("tcp://{}:{}", url.host_str().unwrap_or_default(), url.port().unwrap_or(port));
                match certificates.as_ref().map(|dir| ["key.pem", "cert.pem", "ca.pem"].map(|name| dir.join(name))) {
                    Some([key, cert, ca]) => {
                        Docker::connect_with_ssl(&host(2376), &key, &cert, &ca, REQUEST_SECONDS, API_DEFAULT_VERSION)?
                    }
                    None => Docker::connect_with_http(&host(2375), REQUEST_SECONDS, API_DEFAULT_VERSION)?,
                }
            }
            Self::Ssh { url, identity } => {
                let tunnel = |socket: &str| {
                    let mut ssh = Command::new("ssh");
                    ssh.args(["-N", "-oBatchMode=yes", "-oExitOnForwardFailure=yes", "-oControlPath=none"]);
                    let theirs = if url.path().len() > 1 { url.path() } else { "/var/run/docker.sock" };
                    ssh.args(identity.iter().flat_map(|key| ["-i".as_ref(), key.as_os_str()]));
                    ssh.arg(format!("-L{socket}:{theirs}")).arg(format!("ssh://{}", url.authority()));
                    ssh
                };
                return Service::start(lease, tunnel, greet_socket, GREETING * 2)
                    .await
                    .map(|(docker, tunnel)| (docker, Some(tunnel)));
            }
        };
        negotiate(docker).await.map(|docker| (docker, None))
    }
}

pub async fn greet_socket(path: &std::path::Path) -> Result<Docker> {
    // The client's own errors would not say whether the socket is absent, dead or forbidden.
    tokio::net::UnixStream::connect(path).await?;
    negotiate(Docker::connect_with_unix(&path.to_string_lossy(), REQUEST_SECONDS, API_DEFAULT_VERSION)?).await
}

/// For the Podman of this machine. It serves any version of the API, and would run `dpkg` to tell its own.
pub async fn greet_podman(path: &std::path::Path) -> Result<Docker> {
    const VERSION: &bollard::ClientVersion = &bollard::ClientVersion { major_version: 1, minor_version: 41 };
    tokio::net::UnixStream::connect(path).await?;
    let docker = Docker::connect_with_unix(&path.to_string_lossy(), REQUEST_SECONDS, VERSION)?;
    tokio::time::timeout(GREETING, docker.ping()).await.context("it did not reply")??;
    Ok(docker)
}

async fn negotiate(docker: Docker) -> Result<Docker> {
    Ok(tokio::time::timeout(GREETING, docker.negotiate_version()).await.context("it did not reply")??)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_is_this_machine() {
        let is_here = |host| Address::parse(host, None, "it").unwrap().is_on_this_machine();
        assert!(
            ["unix:///a", "unix:/a", "tcp://localhost", "127.0.0.1:2375", "ssh://core@[::1]:22/run/x"]
                .into_iter()
                .all(is_here)
        );
        assert!(!["tcp://localhost.example", "ssh://localhost@build.example"].into_iter().any(is_here));
        let refused = Address::parse("ssh://me:hunter2@build.example", None, "it").unwrap_err();
        assert!(!refused.cause.contains("hunter2") && Address::parse("fd://", None, "it").is_err());
    }
}
