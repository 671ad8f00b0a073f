//! Finds, pulls and builds the layers that an engine lacks.

use anyhow::{Context, Result, bail};
use bollard::errors::Error;
use bollard::query_parameters::{BuildImageOptions, CreateImageOptions, InspectImageOptions, TagImageOptions};
use futures_util::{StreamExt, TryStreamExt};

use super::Engine;
use super::stages::{self, DEPENDENCIES, Parent, Stage};
use crate::data::error::Failure;
use crate::data::setup::{Image, Recipe};
use crate::data::text::{decode, tail};
use crate::sandbox::{PackageAccess, proxy_variables};

/// These take the place of the Containerfile's images where they exist, for machines that reach no registry.
const LOCAL_BASE: &str = "localhost/harness-base";
const LOCAL_TOOLCHAIN: &str = "localhost/harness-toolchain";

/// With room to spare in Colima's default machine, which has 2 GiB in all.
const COMPILER_BYTES: i64 = 1536 << 20;

fn check_name(name: &str) -> Result<&str, Failure> {
    let is_valid = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@".contains(c));
    is_valid.then_some(name).ok_or_else(|| Failure::input(format!("{name:?} is not the name of an image")))
}

impl Engine {
    async fn base_name<'a>(&self, recipe: &'a Recipe) -> Result<&'a str> {
        let Some(own) = &recipe.base else { return self.stand_in(LOCAL_BASE, "tools").await };
        Ok(check_name(own)?)
    }

    async fn stand_in(&self, local: &'static str, stage: &str) -> Result<&'static str> {
        Ok(if self.find(local).await?.is_some() { local } else { stages::source(stage).0 })
    }

    pub(super) async fn has_layers(&self, recipe: &Recipe) -> Result<bool> {
        let name = self.base_name(recipe).await?;
        let Some(id) = self.find(name).await? else { return Ok(*recipe == Recipe::default()) };
        match stages::environment(recipe, &Parent { name: name.into(), id })
            .iter()
            .find(|stage| stage.name == DEPENDENCIES)
        {
            Some(layer) => Ok(self.find(&layer.tag()).await?.is_some()),
            None => Ok(true),
        }
    }

    pub(super) async fn has_default_image(&self) -> Result<bool> {
        let parent = async |name: &str| anyhow::Ok(self.find(name).await?.map(|id| Parent { name: name.into(), id }));
        let recipe = Recipe::default();
        let toolchain =
            if self.copies_program { None } else { parent(self.stand_in(LOCAL_TOOLCHAIN, "compiler").await?).await? };
        let base = parent(self.base_name(&recipe).await?).await?;
        let Some(base) = base.filter(|_| self.copies_program || toolchain.is_some()) else { return Ok(false) };
        let stages = stages::all(&recipe, &base, toolchain.as_ref())?;
        Ok(self.find(&stages.last().context("an image has a worker")?.tag()).await?.is_some())
    }

    pub(super) async fn image(
        &self,
        recipe: &Recipe,
        access: &PackageAccess,
        progress: &dyn Fn(&str),
    ) -> Result<Image> {
        let base = self.get(self.base_name(recipe).await?, progress).await?;
        let toolchain = match self.copies_program {
            true => None,
            false => Some(self.get(self.stand_in(LOCAL_TOOLCHAIN, "compiler").await?, progress).await?),
        };
        let stages = stages::all(recipe, &base, toolchain.as_ref())?;
        let name = stages.last().context("an image has a worker")?.tag();
        if let Some(digest) = self.find(&name).await? {
            return Ok(Image { name, digest });
        }
        for stage in stages {
            let (layer, tag) = (stage.name, stage.tag());
            if self.find(&tag).await?.is_none() {
                progress(&format!("building the image's {layer} layer, once"));
                let made = if layer == DEPENDENCIES {
                    self.install(stage, access).await
                } else {
                    self.build(stage, access).await
                };
                made.with_context(|| format!("cannot build the image's {layer} layer"))?;
            }
        }
        let digest =
            self.find(&name).await?.with_context(|| format!("the engine built {name}, but does not have it"))?;
        Ok(Image { name, digest })
    }

    /// Through the engine's own client, which has the user's logins. The tag holds the image's hash.
    pub async fn push(&self, image: &Image, registry: &str) -> Result<Image> {
        let (client, registry) = (self.client(), registry.trim_start_matches("https://").trim_end_matches('/'));
        let repository = format!("{registry}/harness-worker");
        check_name(&repository)?;
        let tag = image.digest.trim_start_matches("sha256:").chars().take(32).collect::<String>();
        let name = format!("{repository}:{tag}");
        let options = TagImageOptions { repo: Some(repository), tag: Some(tag) };
        self.docker
            .tag_image(&image.name, Some(options))
            .await
            .with_context(|| Failure::input(format!("{name} is not the name of an image")))?;
        let mut push = tokio::process::Command::new(client);
        if self.name == "colima" {
            push.args(["--host", &self.place]);
        }
        let pushed = push.args(["push", "--quiet", &name]).kill_on_drop(true).output().await;
        let why = pushed.map_or_else(
            |error| Some(error.to_string()),
            |it| (!it.status.success()).then(|| tail(decode(&it.stderr).trim(), 400)),
        );
        if let Some(why) = why {
            let host = registry.split('/').next().unwrap_or_default();
            bail!(
                Failure::machinery(format!("cannot push {name}: {why}")).hint(format!("try `{client} login {host}`"))
            );
        }
        Ok(Image { name, digest: image.digest.clone() })
    }

    fn client(&self) -> &'static str {
        if self.name == "podman" { "podman" } else { "docker" }
    }

    async fn find(&self, name: &str) -> Result<Option<String>> {
        match self.docker.inspect_image(name, None::<InspectImageOptions>).await {
            Ok(image) => {
                self.has_seen_a_check
                    .update(|seen| seen || image.config.as_ref().is_none_or(|config| config.healthcheck.is_some()));
                Ok(image.id)
            }
            Err(Error::DockerResponseServerError { status_code: 404, .. }) => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot look up the image {name}")),
        }
    }

    async fn get(&self, name: &str, progress: &dyn Fn(&str)) -> Result<Parent> {
        let pull = async {
            if name.starts_with("localhost/") {
                bail!("the engine has no such image");
            }
            progress(&format!("pulling {name}"));
            // Without a tag the engine would pull them all.
            let tag = (!crate::data::tree::file_name(name).contains(':')).then(|| "latest".to_owned());
            let options = CreateImageOptions { from_image: Some(name.into()), tag, ..Default::default() };
            self.docker.create_image(Some(options), None, None).try_collect::<Vec<_>>().await?;
            self.find(name).await?.context("the engine did not keep it")
        };
        let client = self.client();
        let id = match self.find(name).await? {
            Some(id) => id,
            None => pull.await.map_err(|error| {
                Failure::machinery(format!("cannot get the image {name}: {error}"))
                    .hint(format!("try `{client} pull {name}`; `--sandbox local` needs no image"))
            })?,
        };
        Ok(Parent { name: name.into(), id })
    }

    async fn build(&self, stage: Stage, access: &PackageAccess) -> Result<()> {
        let is_a_proxy = |(name, _): &&(String, String)| proxy_variables().any(|proxy| proxy == *name);
        // Podman passes its proxies on by itself.
        let proxies = access.variables.iter().filter(is_a_proxy).filter(|_| self.name != "podman");
        let memory = (stage.name == "compiler" && self.info.memory_limit != Some(false)).then_some(COMPILER_BYTES);
        let options = BuildImageOptions {
            t: Some(stage.tag()),
            dockerfile: "Containerfile".into(),
            rm: true,
            forcerm: true,
            // These steps are our own, and a bridge is what an engine most often lacks.
            networkmode: Some("host".into()),
            buildargs: Some(proxies.cloned().collect()),
            memory,
            memswap: memory,
            ..Default::default()
        };
        let mut files = stage.files;
        files.push(("Containerfile".into(), format!("FROM {}\n{}\n", stage.parent, stage.steps).into()));
        let mut steps =
            self.docker.build_image(options, None, Some(bollard::body_full(stages::archive(files)?.into())));
        let mut log = String::new();
        while let Some(step) = steps.next().await {
            match step {
                Ok(step) => log += &console::strip_ansi_codes(&step.stream.unwrap_or_default()),
                Err(error) => bail!("{error}\n{}", tail(log.trim(), 700)),
            }
        }
        Ok(())
    }
}
