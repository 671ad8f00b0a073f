//! Chooses a sandbox, and clears up after commands that died in one.

use anyhow::{Result, ensure};

use super::environment::{Environment, variable};
use crate::data::error::Failure;
use crate::data::settings::SandboxKind;
use crate::sandbox::engine::{Engine, Location, Wishes};
#[cfg(feature = "kubernetes")]
use crate::sandbox::kubernetes::{Cluster, pods::Pods};
use crate::sandbox::lease::Leases;
use crate::sandbox::local::Local;
use crate::sandbox::{PackageAccess, Sandbox, proxy_variables};

/// The sandboxes that `auto` passed over, and why.
pub type PassedOver = Vec<(SandboxKind, anyhow::Error)>;

impl Environment {
    pub async fn sandbox(&self, wanted: SandboxKind, passed_over: &mut PassedOver) -> Result<Box<dyn Sandbox>> {
        if wanted == SandboxKind::Kubernetes {
            return self.cluster().await;
        }
        Ok(match self.first_engine(wanted, passed_over).await? {
            Some(engine) => Box::new(engine),
            None => Box::new(Local::open(&variable, self.leases("local").take()?)?),
        })
    }

    async fn first_engine(&self, wanted: SandboxKind, passed_over: &mut PassedOver) -> Result<Option<Engine>> {
        for kind in SandboxKind::ENGINES.into_iter().filter(|kind| [SandboxKind::Auto, *kind].contains(&wanted)) {
            match self.engine(kind, kind == wanted).await {
                Ok(engine) => return Ok(Some(engine)),
                Err(error) if kind == wanted => return Err(error),
                Err(error) => passed_over.push((kind, error)),
            }
        }
        Ok(None)
    }

    #[cfg(feature = "kubernetes")]
    async fn cluster(&self) -> Result<Box<dyn Sandbox>> {
        let settings = self.own_settings()?.kubernetes;
        let pods = Pods::connect(&settings).await?;
        let none = Failure::machinery("the cluster's image is built on this machine, where no engine answers")
            .hint("install Podman or Docker");
        let builder = self.first_engine(SandboxKind::Auto, &mut Vec::new()).await?.ok_or(none)?;
        Ok(Box::new(
            Cluster::new(pods, &settings, builder, self.leases("kubernetes").take()?, super::output::diagnostic)
                .await?,
        ))
    }

    #[cfg(not(feature = "kubernetes"))]
    async fn cluster(&self) -> Result<Box<dyn Sandbox>> {
        Err(Failure::input("this harness was built without the feature `kubernetes`").into())
    }

    async fn engine(&self, kind: SandboxKind, is_chosen: bool) -> Result<Engine> {
        let location = Location::of(kind, &variable)?;
        // A client that points at a server is no wish to send inputs there.
        ensure!(
            is_chosen || location.address.is_on_this_machine(),
            Failure::machinery(format!("{} is another machine", location.address))
                .hint(format!("`--sandbox {}` sends the input there", kind.name()))
        );
        let wishes = Wishes { may_boot: is_chosen, compile: variable("HARNESS_COMPILE_WORKER").is_some() };
        Engine::connect(&location, self.leases(&location.address.to_string()).take()?, wishes).await
    }

    fn leases(&self, engine: &str) -> Leases {
        Leases::new(self.state_dir.as_deref(), engine)
    }

    /// Removes what killed commands left behind. Usually there is nothing, and no engine is asked.
    pub async fn sweep(&self) -> Result<()> {
        self.leases("local").abandoned().iter().for_each(|lease| lease.release());
        // Pods end by themselves, so a cluster that is out of reach is not asked twice.
        #[cfg(feature = "kubernetes")]
        for lease in self.leases("kubernetes").abandoned() {
            let delete =
                async { Pods::connect(&self.own_settings()?.kubernetes).await?.delete_those_of(&lease.token).await };
            let _ = tokio::time::timeout(std::time::Duration::from_secs(5), delete).await;
            lease.release();
        }
        for location in SandboxKind::ENGINES.into_iter().flat_map(|kind| Location::of(kind, &variable)) {
            let leases = self.leases(&location.address.to_string());
            let abandoned = leases.abandoned();
            if !abandoned.is_empty() {
                let engine =
                    Engine::connect(&location, leases.take()?, Wishes { may_boot: false, compile: false }).await?;
                engine.sweep(abandoned).await?;
            }
        }
        Ok(())
    }
}

/// The index, proxies and certificates that the user's own pip would take from the environment.
pub fn package_access() -> PackageAccess {
    let names = ["PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL"].map(String::from).into_iter().chain(proxy_variables());
    let certificates = ["PIP_CERT", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"]
        .into_iter()
        .find_map(|name| std::fs::read(variable(name)?).ok());
    PackageAccess {
        variables: names.filter_map(|name| variable(&name).map(|value| (name, value))).collect(),
        certificates: certificates.unwrap_or_default(),
    }
}
