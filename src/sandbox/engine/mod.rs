//! Containers through the Docker API, which Podman and Colima also serve.

mod address;
mod colima;
mod docker;
mod image;
mod install;
mod podman;
mod policy;
mod service;
mod stages;

use std::io::ErrorKind;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use bollard::Docker;
use bollard::container::{AttachContainerResults, LogOutput};
use bollard::errors::Error;
use bollard::models::{ContainerCreateBody, SystemInfo};
use bollard::query_parameters::{
    AttachContainerOptions, CreateContainerOptions, ListContainersOptions, RemoveContainerOptions,
};
use futures_util::{FutureExt, StreamExt};

use self::address::{Address, GREETING, greet_podman};
use self::service::Service;
use super::lease::{self, Lease};
use super::{Capacity, Cell, Output, PackageAccess, Sandbox, Session, Variables};
use crate::data::error::Failure;
use crate::data::settings::SandboxKind;
use crate::data::setup::{Image, Recipe};

/// Where an engine's own client would look for it.
pub struct Location {
    kind: SandboxKind,
    pub address: Address,
    /// What says so.
    source: String,
    /// Otherwise the engine may be started elsewhere.
    is_named: bool,
    /// What to do if nothing answers.
    fix: String,
}

impl Location {
    pub fn of(kind: SandboxKind, variables: Variables<'_>) -> Result<Self> {
        match kind {
            SandboxKind::Docker => docker::locate(variables),
            SandboxKind::Colima => Ok(colima::locate(variables)),
            _ => podman::locate(variables),
        }
    }

    fn silence(&self, error: &anyhow::Error) -> Failure {
        let is_forbidden =
            error.downcast_ref().is_some_and(|error: &std::io::Error| error.kind() == ErrorKind::PermissionDenied);
        let fix = match self.kind {
            SandboxKind::Docker if is_forbidden => {
                "join its group with `sudo usermod -aG docker $USER`, then log in again"
            }
            _ => &self.fix,
        };
        Failure::machinery(format!("no engine answers at {} ({}): {}", self.address, self.source, error.root_cause()))
            .hint(fix)
    }
}

/// How to treat an engine, whatever it says of itself.
#[derive(Clone, Copy)]
pub struct Wishes {
    /// Whether a virtual machine may be started for it.
    pub may_boot: bool,
    /// Compile the worker even where the running program could be copied.
    pub compile: bool,
}

pub struct Engine {
    name: &'static str,
    place: String,
    docker: Docker,
    info: SystemInfo,
    /// Whether the running program serves as the worker. Otherwise the image compiles one.
    copies_program: bool,
    /// Whether mounts are worth trying.
    sees_host: std::cell::Cell<bool>,
    /// Whether any image that was looked up has a health check.
    has_seen_a_check: std::cell::Cell<bool>,
    /// How many containers may exist.
    unremoved: std::cell::Cell<usize>,
    /// Kept so that a service which we started lives as long as its client.
    service: Option<Service>,
    lease: Lease,
}

impl Drop for Engine {
    /// A lease that stays tells the next command to clean up.
    fn drop(&mut self) {
        if self.unremoved.get() == 0 {
            self.lease.release();
        }
    }
}

impl Engine {
    pub async fn connect(location: &Location, lease: Lease, wishes: Wishes) -> Result<Self> {
        let reach = async {
            let is_local_podman = cfg!(target_os = "linux") && !location.is_named;
            let greeted = match &location.address {
                Address::Socket(path) if is_local_podman => greet_podman(path).await.map(|docker| (docker, None)),
                address => address.greet(&lease).await,
            };
            let (docker, service) = match greeted {
                Err(_) if !location.is_named => podman::start(&lease, wishes.may_boot).await?,
                greeted => greeted.map_err(|error| location.silence(&error))?,
            };
            let info = if is_local_podman { Ok(podman::local_info()) } else { describe(&docker).await };
            let info = info.map_err(|error| location.silence(&error))?;
            anyhow::Ok((docker, service, info))
        };
        let (docker, service, info) = reach.await.inspect_err(|_| lease.release())?;
        let is_like_us = match info.architecture.as_deref() {
            Some("amd64") => cfg!(target_arch = "x86_64"),
            Some("arm64") => cfg!(target_arch = "aarch64"),
            other => other == Some(std::env::consts::ARCH),
        };
        // SELinux would let a container read the snapshot only if it were relabelled.
        let has_labels = info.security_options.iter().flatten().any(|option| option.contains("selinux"));
        Ok(Self {
            name: location.kind.name(),
            place: if service.is_some() && !location.is_named {
                "a service of our own".into()
            } else {
                location.address.to_string()
            },
            copies_program: cfg!(target_os = "linux") && is_like_us && !wishes.compile,
            sees_host: (matches!(location.address, Address::Socket(_)) && !has_labels).into(),
            has_seen_a_check: false.into(),
            unremoved: 0.into(),
            service,
            docker,
            info,
            lease,
        })
    }

    /// What starts the program in this engine's images.
    pub fn entrypoint(&self) -> Vec<String> {
        if self.copies_program { super::program::command() } else { vec![super::program::path()] }
    }

    /// Of those images, as registries name it.
    pub fn architecture(&self) -> &str {
        match self.info.architecture.as_deref().unwrap_or(std::env::consts::ARCH) {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => other,
        }
    }

    /// Removes the containers of processes that died.
    pub async fn sweep(&self, abandoned: Vec<Lease>) -> Result<()> {
        for lease in abandoned {
            let filters = Some([("label".into(), vec![format!("{}={}", lease::LABEL, lease.token)])].into());
            let containers = self
                .docker
                .list_containers(Some(ListContainersOptions { all: true, filters, ..Default::default() }))
                .await?;
            for id in containers.into_iter().filter_map(|container| container.id) {
                self.remove(&id).await?;
            }
            lease.swept()?;
        }
        Ok(())
    }

    /// Only `close` undoes this.
    async fn create(&self, kind: &str, container: ContainerCreateBody) -> Result<String> {
        let name = Some(format!("harness-{kind}-{:016x}", getrandom::u64()?));
        self.unremoved.update(|count| count + 1);
        let created =
            self.docker.create_container(Some(CreateContainerOptions { name, ..Default::default() }), container).await;
        // With no answer, the engine may have made it all the same.
        if matches!(created, Err(Error::DockerResponseServerError { .. })) {
            self.unremoved.update(|count| count - 1);
        }
        Ok(created.context("cannot create a container")?.id)
    }

    async fn start(&self, id: &str) -> Result<AttachContainerResults> {
        let options =
            AttachContainerOptions { stream: true, stdin: true, stdout: true, stderr: true, ..Default::default() };
        let attached = self.docker.attach_container(id, Some(options)).await.context("cannot attach to a container")?;
        self.docker.start_container(id, None).await.context("cannot start a container")?;
        Ok(attached)
    }

    async fn launch(&self, cell: &Cell<'_>, with_mounts: bool) -> Result<(String, AttachContainerResults)> {
        let id = self.create("worker", policy::worker(self, cell, with_mounts)).await?;
        match self.start(&id).await {
            Ok(attached) => Ok((id, attached)),
            Err(error) => {
                let _ = self.close(&id).await;
                Err(error)
            }
        }
    }

    async fn close(&self, id: &str) -> Result<()> {
        self.remove(id).await?;
        self.unremoved.update(|count| count - 1);
        Ok(())
    }

    /// Podman fails to remove a container that stops by itself at that moment, and succeeds when asked again.
    async fn remove(&self, id: &str) -> Result<()> {
        let mut pauses = [10, 50, 250, 1000].into_iter().map(Duration::from_millis);
        loop {
            let options = RemoveContainerOptions { force: true, v: true, link: false };
            match (self.docker.remove_container(id, Some(options)).await, pauses.next()) {
                (Ok(()) | Err(Error::DockerResponseServerError { status_code: 404, .. }), _) => return Ok(()),
                (Err(_), Some(pause)) => tokio::time::sleep(pause).await,
                (Err(error), None) => return Err(error).with_context(|| format!("cannot remove the container {id}")),
            }
        }
    }
}

async fn describe(docker: &Docker) -> Result<SystemInfo> {
    Ok(tokio::time::timeout(GREETING * 3, docker.info()).await??)
}

#[async_trait(?Send)]
impl Sandbox for Engine {
    fn name(&self) -> &'static str {
        self.name
    }

    fn describe(&self) -> String {
        let version = self.info.server_version.as_ref().map_or_default(|version| format!(" {version}"));
        format!("{}{version}, at {}", self.name, self.place)
    }

    fn capacity(&self) -> Capacity {
        let [cpus, memory] = [self.info.ncpu, self.info.mem_total].map(|count| count.unwrap_or(0).unsigned_abs());
        Capacity { cpus: cpus as usize, memory }
    }

    async fn prepare(&self, recipe: &Recipe, access: &PackageAccess, progress: &dyn Fn(&str)) -> Result<Image> {
        self.image(recipe, access, progress).await
    }

    async fn has(&self, recipe: &Recipe) -> Result<bool> {
        self.has_layers(recipe).await
    }

    async fn is_ready(&self) -> Result<bool> {
        self.has_default_image().await
    }

    async fn ping(&self) -> Result<()> {
        let answer = async { anyhow::Ok(tokio::time::timeout(GREETING, self.docker.ping()).await??) };
        answer.await.map(drop).with_context(|| format!("{} no longer answers", self.name))
    }

    async fn open(&self, cell: &Cell<'_>) -> Result<Session<'_>> {
        let with_mounts = self.sees_host.get() && !cell.mounts.is_empty();
        let (id, attached) = match self.launch(cell, with_mounts).await {
            // An engine in a virtual machine may refuse a folder that it does not have.
            Err(_) if with_mounts => self.launch(cell, false).await.inspect(|_| self.sees_host.set(false))?,
            launched => launched?,
        };
        let output = attached.output.map(|chunk| {
            Ok(match chunk.context("the connection to the container broke")? {
                LogOutput::StdOut { message } | LogOutput::Console { message } => Output::Messages(message),
                other => Output::Log(other.into_bytes()),
            })
        });
        let close = async move { self.close(&id).await };
        Ok(Session { input: attached.input, output: output.boxed_local(), close: close.boxed_local() })
    }
}
