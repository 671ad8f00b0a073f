//! Where workers run. Knows nothing of what they do there.

mod embedded;
pub mod engine;
#[cfg(feature = "kubernetes")]
pub mod kubernetes;
pub mod lease;
pub mod local;
mod program;

use std::path::{Path, PathBuf};
use std::pin::Pin;

use anyhow::Result;
use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::LocalBoxStream;
use tokio::io::AsyncWrite;
use tokio_util::sync::CancellationToken;

use crate::data::name::Name;
use crate::data::plan::Limits;
use crate::data::setup::{Image, Recipe};

/// Looks up a variable of the host's environment. An empty one is not there.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

#[async_trait(?Send)]
pub trait Sandbox {
    fn name(&self) -> &'static str;

    /// What it is and where, for people.
    fn describe(&self) -> String;

    fn capacity(&self) -> Capacity;

    /// Whether `prepare` can use a recipe's image and install its packages.
    fn has_images(&self) -> bool {
        true
    }

    /// Whether `open` may wait for room, which other sandboxes of the run may be holding. It then mounts nothing.
    fn queues(&self) -> bool {
        false
    }

    /// Fails where workers would run unconfined.
    fn confines(&self) -> Result<()> {
        Ok(())
    }

    /// Finds or builds the image for `recipe`. `progress` hears of work that takes a while.
    async fn prepare(&self, recipe: &Recipe, access: &PackageAccess, progress: &dyn Fn(&str)) -> Result<Image>;

    /// Whether `prepare` would neither pull nor install anything that `recipe` names.
    async fn has(&self, recipe: &Recipe) -> Result<bool>;

    /// Whether `prepare` has nothing to build for the default recipe.
    async fn is_ready(&self) -> Result<bool> {
        Ok(true)
    }

    /// What the reader of a report should know about code that ran in this image.
    fn caveat(&self, _: &Recipe) -> Option<String> {
        None
    }

    /// Fails once the engine is gone.
    async fn ping(&self) -> Result<()>;

    /// Starts a worker in a sandbox of its own. Await this to the end, or the sandbox may be left behind.
    async fn open(&self, cell: &Cell<'_>) -> Result<Session<'_>>;
}

/// All that differs from one sandbox to the next.
pub struct Cell<'a> {
    pub run_dir: &'a Path,
    pub image: &'a Image,
    /// Folders of the host, by the name under which the worker sees them. It asks for those that do not arrive.
    pub mounts: Vec<(Name, PathBuf)>,
    pub ceiling: Limits,
    /// Whether it serves many slices, and so lasts as long as the run.
    pub is_shared: bool,
    /// Ends a wait for room.
    pub stop: &'a CancellationToken,
}

pub enum Output {
    /// Part of the worker's messages.
    Messages(Bytes),
    /// Part of its standard error.
    Log(Bytes),
}

pub struct Session<'a> {
    pub input: Pin<Box<dyn AsyncWrite + Send>>,
    pub output: LocalBoxStream<'a, Result<Output>>,
    /// Destroys the sandbox when awaited.
    pub close: LocalBoxFuture<'a, Result<()>>,
}

/// How the user reaches a package index. It goes into an install, but into no image and no hash.
#[derive(Default)]
pub struct PackageAccess {
    pub variables: Vec<(String, String)>,
    pub certificates: Vec<u8>,
}

/// Engines copy these from their own environment unless a container sets them.
pub fn proxy_variables() -> impl Iterator<Item = String> {
    let names = ["http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy"];
    names.into_iter().flat_map(|name| [name.to_owned(), name.to_uppercase()])
}

/// What the machine that runs the workers has.
#[derive(Debug, Clone, Copy)]
pub struct Capacity {
    pub cpus: usize,
    pub memory: u64,
}

impl Capacity {
    #[allow(unsafe_code)]
    fn of_this_machine() -> Self {
        // SAFETY: the call takes no pointer.
        let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
        let cpus = std::thread::available_parallelism().map_or(1, usize::from);
        Self { cpus, memory: pages.max(0) as u64 * rustix::param::page_size() as u64 }
    }

    /// One for each CPU, while each can have half of its limit. Few slices come near that, and one
    /// that finds the machine full is tried again alone.
    pub fn jobs(self, memory_limit: u64) -> usize {
        const FOR_THE_SYSTEM: u64 = 256 << 20;
        let fit = self.memory.saturating_sub(FOR_THE_SYSTEM) / (memory_limit / 2).max(1);
        usize::try_from(fit).unwrap_or(usize::MAX).min(self.cpus).max(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_fit_the_engines_cpus_and_memory() {
        let jobs = |cpus, memory: u64, limit: u64| Capacity { cpus, memory: memory << 20 }.jobs(limit << 20);
        assert_eq!([jobs(2, 1950, 2048), jobs(2, 1950, 512), jobs(16, 8192, 2048), jobs(8, 65536, 2048)], [1, 2, 7, 8]);
        assert_eq!(jobs(0, 0, 0), 1);
    }
}
