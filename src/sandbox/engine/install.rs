//! Installs a project's dependencies in a container and keeps the result as one layer. A build would
//! keep the index's password in the layer under the one that deletes it, and Docker cannot squash them.

use anyhow::{Context, Result, bail};
use bollard::models::{ContainerConfig, ContainerCreateBody, HostConfig};
use bollard::query_parameters::{CommitContainerOptions, UploadToContainerOptions};
use futures_util::{StreamExt, TryStreamExt};

use super::stages::{self, Stage};
use super::{Engine, policy};
use crate::data::text::{decode, one_line, tail};
use crate::sandbox::{PackageAccess, lease};

const DIR: &str = "harness-dependencies";

impl Engine {
    pub(super) async fn install(&self, stage: Stage, access: &PackageAccess) -> Result<()> {
        // An index or a proxy on this machine's loopback is out of reach of a network of its own.
        let is_on_loopback = |(_, url): &(String, String)| {
            ["//127.0.0.1", "//localhost", "@127.0.0.1", "@localhost"].iter().any(|host| url.contains(host))
        };
        let network_mode = access.variables.iter().any(is_on_loopback).then(|| "host".into());
        let (container, host_config) = policy::any(self, &stage.parent);
        let container = ContainerCreateBody {
            entrypoint: Some(vec!["/bin/sh".into(), "-c".into()]),
            cmd: Some(vec![format!("sh /{DIR}/install-dependencies && rm -r /{DIR}")]),
            user: Some("0".into()),
            host_config: Some(HostConfig { network_mode, ..host_config }),
            ..container
        };
        let id = self.create("install", container).await?;
        let installed = self.install_in(&id, stage, access).await;
        installed.and(self.close(&id).await)
    }

    async fn install_in(&self, id: &str, stage: Stage, access: &PackageAccess) -> Result<()> {
        let tag = stage.tag();
        let variables: String =
            access.variables.iter().map(|(name, value)| format!("{name}={}\n", one_line(value))).collect();
        let secrets =
            [("variables".into(), variables.into()), ("certificates.pem".into(), access.certificates.clone())];
        let files = stage.files.into_iter().chain(secrets).map(|(name, bytes)| (format!("{DIR}/{name}"), bytes));
        let options = UploadToContainerOptions { path: "/".into(), ..Default::default() };
        self.docker
            .upload_to_container(id, Some(options), bollard::body_full(stages::archive(files.collect())?.into()))
            .await?;

        let (mut attached, mut log) = (self.start(id).await?, String::new());
        while let Some(chunk) = attached.output.next().await {
            log = tail(&(log + &decode(&chunk?.into_bytes())), 700);
        }
        if self.docker.wait_container(id, None).try_collect::<Vec<_>>().await.is_err() {
            bail!("{}", log.trim());
        }
        let (repo, tag) = tag.rsplit_once(':').context("a layer has a tag")?;
        let options = CommitContainerOptions {
            container: Some(id.into()),
            repo: Some(repo.into()),
            tag: Some(tag.into()),
            changes: Some(format!("LABEL {}=none", lease::LABEL)),
            ..Default::default()
        };
        Ok(self.docker.commit_container(options, ContainerConfig::default()).await.map(drop)?)
    }
}
