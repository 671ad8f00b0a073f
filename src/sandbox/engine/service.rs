//! A program that offers an engine on a socket of our own, and ends when we do.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use bollard::Docker;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::data::text::tail;
use crate::sandbox::lease::Lease;
use std::path::Path;

pub struct Service(Child);

impl Service {
    /// `serving` makes the command for a socket's path.
    pub async fn start(
        lease: &Lease,
        serving: impl FnOnce(&str) -> Command,
        greet: impl AsyncFn(&Path) -> Result<Docker>,
        patience: Duration,
    ) -> Result<(Docker, Self)> {
        let dir = lease.folder()?;
        let (socket, log) = (dir.join("api.sock"), dir.join("log"));
        let mut command = serving(&socket.to_string_lossy());
        command.current_dir("/").stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&log)?);
        // In its own group, Ctrl-C leaves it running until our containers are removed.
        command.process_group(0);
        #[cfg(target_os = "linux")]
        #[allow(unsafe_code)]
        // SAFETY: the closure makes one system call and allocates nothing.
        unsafe {
            command.pre_exec(|| Ok(rustix::process::set_parent_process_death_signal(Some(Signal::TERM))?));
        }
        let mut service =
            Self(command.spawn().with_context(|| format!("cannot start {}", command.get_program().display()))?);
        let deadline = Instant::now() + patience;
        while service.0.try_wait()?.is_none() && Instant::now() < deadline {
            // A tunnel listens even if nothing does at its far end.
            let is_listening = socket.exists();
            match greet(&socket).await {
                Ok(docker) => return Ok((docker, service)),
                Err(error) if is_listening && !error.is::<std::io::Error>() => break,
                Err(_) => tokio::time::sleep(Duration::from_millis(5)).await,
            }
        }
        bail!("{}", tail(String::from_utf8_lossy(&std::fs::read(log)?).trim(), 600))
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        // Rootless Podman runs itself again as a child, so the whole group is told.
        if let Ok(None) = self.0.try_wait() {
            let _ = kill_process_group(Pid::from_child(&self.0), Signal::TERM);
        }
    }
}
