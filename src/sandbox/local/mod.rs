//! Workers as subprocesses, with no daemon and no image.

mod bubblewrap;
mod tools;

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use tempfile::TempDir;
use tokio::process::Command;
use tokio_util::io::ReaderStream;

use self::bubblewrap::Bubblewrap;
use self::tools::Tools;
use super::lease::Lease;
use super::{Capacity, Cell, Output, PackageAccess, Sandbox, Session, Variables, embedded};
use crate::data::error::Failure;
use crate::data::hash::Sha;
use crate::data::protocol::{INPUT_DIR, NOBODY};
use crate::data::setup::{Image, Recipe};

pub struct Local {
    /// Or why workers are not confined.
    walls: Result<Bubblewrap, Failure>,
    tools: Tools,
    lease: Lease,
}

impl Drop for Local {
    fn drop(&mut self) {
        self.lease.release();
    }
}

impl Local {
    pub fn open(variables: Variables<'_>, lease: Lease) -> Result<Self> {
        let tools = Tools::find(variables);
        let own =
            write_own_files(&lease).inspect_err(|_| lease.release()).context("cannot write the worker's files")?;
        Ok(Self { walls: Bubblewrap::new(&tools, &own), tools, lease })
    }

    /// A folder with links to the mounts stands in for the sandbox's root.
    fn unconfined(&self, cell: &Cell<'_>) -> Result<(Command, TempDir)> {
        let dir = tempfile::tempdir_in(self.lease.folder()?)?;
        let inputs = dir.path().join(INPUT_DIR.trim_start_matches('/'));
        fs::create_dir(&inputs)?;
        cell.mounts.iter().try_for_each(|(name, source)| symlink(source, inputs.join(&**name)))?;
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("worker").env_clear().current_dir(&dir);
        Ok((command, dir))
    }
}

/// What an image would hold besides the program.
fn write_own_files(lease: &Lease) -> Result<PathBuf> {
    let dir = lease.folder()?;
    let etc = [
        ("etc/passwd", format!("root:x:0:0::/:/bin/sh\nnobody:x:{NOBODY}:{NOBODY}::/nonexistent:/bin/sh\n")),
        ("etc/group", format!("root:x:0:\nnogroup:x:{NOBODY}:\n")),
        ("etc/hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n".to_owned()),
    ];
    for (name, bytes) in
        embedded::worker_image("python/").into_iter().chain(etc.map(|(name, text)| (name.into(), text.into())))
    {
        fs::create_dir_all(dir.join(&name).parent().context("a file has a folder")?)?;
        fs::write(dir.join(&name), bytes)?;
        // The worker may be another user, whatever the umask.
        for part in Path::new(&name).ancestors().filter(|part| *part != Path::new("")) {
            fs::set_permissions(dir.join(part), Permissions::from_mode(0o755))?;
        }
    }
    Ok(dir)
}

#[async_trait(?Send)]
impl Sandbox for Local {
    fn name(&self) -> &'static str {
        "local"
    }

    fn describe(&self) -> String {
        let python = self.tools.python.as_ref().map_or("no python3".into(), |python| python.display().to_string());
        format!("local, {}, with {python}", if self.walls.is_ok() { "confined by bubblewrap" } else { "unconfined" })
    }

    fn capacity(&self) -> Capacity {
        Capacity::of_this_machine()
    }

    fn has_images(&self) -> bool {
        false
    }

    fn confines(&self) -> Result<()> {
        Ok(self.walls.as_ref().map(drop).map_err(Failure::clone)?)
    }

    /// The digest changes with the program, and when packages are installed or removed.
    async fn prepare(&self, recipe: &Recipe, _: &PackageAccess, _: &dyn Fn(&str)) -> Result<Image> {
        if let Some(base) = &recipe.base {
            bail!(
                Failure::input(format!("the local sandbox cannot use the image {base}"))
                    .hint("use --sandbox podman, docker or colima")
            );
        }
        let stamp = |path: PathBuf| {
            let changed = path.metadata().map(|file| (file.ino(), file.len(), file.mtime(), file.mtime_nsec()));
            format!("{} {:?}", path.display(), changed.ok())
        };
        let paths = self.tools.package_folders().into_iter().chain([std::env::current_exe()?]);
        Ok(Image { name: "local".into(), digest: Sha::of_parts(paths.map(stamp)).to_string() })
    }

    async fn has(&self, _: &Recipe) -> Result<bool> {
        Ok(true)
    }

    fn caveat(&self, recipe: &Recipe) -> Option<String> {
        let python = self.tools.python.as_ref().and_then(|python| python.canonicalize().ok());
        let python = python
            .as_ref()
            .and_then(|python| python.file_name())
            .map_or("interpreters".into(), |name| name.to_string_lossy());
        let installs = if recipe.installs() { " It installs no dependencies." } else { "" };
        Some(format!("The local sandbox ran the code with this machine's {python} and its packages.{installs}"))
    }

    async fn ping(&self) -> Result<()> {
        Ok(())
    }

    async fn open(&self, cell: &Cell<'_>) -> Result<Session<'_>> {
        let (mut command, dir) = match &self.walls {
            Ok(bubblewrap) => (bubblewrap.worker(cell).into(), None),
            Err(_) => self.unconfined(cell).map(|(command, dir)| (command, Some(dir)))?,
        };
        // In its own group, it hears of Ctrl-C only from us.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).kill_on_drop(true);
        let mut child = command.spawn().context("cannot start a worker")?;
        let (Some(input), Some(messages), Some(log)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            bail!("the worker has no streams")
        };
        let messages = ReaderStream::with_capacity(messages, 64 << 10).map_ok(Output::Messages);
        let output = stream::select(messages, ReaderStream::new(log).map_ok(Output::Log)).err_into();
        let close = async move {
            // The worker ends with its input, and bubblewrap once nothing is left in the sandbox.
            if tokio::time::timeout(Duration::from_secs(2), child.wait()).await.is_err() {
                child.kill().await?;
            }
            drop(dir);
            Ok(())
        };
        Ok(Session { input: Box::pin(input), output: output.boxed_local(), close: close.boxed_local() })
    }
}
