//! Says whose a container is. A process holds a lock on a file for as long as it lives and labels its
//! containers with the file's name, so a file that can be locked belongs to a process that died.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::data::hash::Sha;
use crate::store::private;

pub const LABEL: &str = "harness.owner";

/// The engine may still be creating a container that a dead process asked for. So a lease is swept
/// until this long after the first time.
const SETTLING: Duration = Duration::from_secs(10);

pub struct Lease {
    pub token: String,
    file: Option<(PathBuf, File)>,
}

/// The leases for one engine.
#[derive(Clone)]
pub struct Leases(Option<PathBuf>);

impl Leases {
    pub fn new(state_dir: Option<&Path>, engine: &str) -> Self {
        Self(state_dir.map(|dir| dir.join("leases").join(Sha::of(engine).short())))
    }

    pub fn take(&self) -> Result<Lease> {
        let token = format!("{:016x}", getrandom::u64()?);
        let hold = |dir: PathBuf| {
            // Locked before it has its name, so that no sweep takes it for a dead one.
            let file = tempfile::NamedTempFile::new_in(&dir).ok()?;
            file.as_file().try_lock().ok()?;
            Some((dir.join(&token), file.persist(dir.join(&token)).ok()?))
        };
        Ok(Lease { file: self.0.clone().and_then(private::folder).and_then(hold), token })
    }

    pub fn abandoned(&self) -> Vec<Lease> {
        let entries = self.0.iter().flat_map(fs::read_dir).flatten().flatten();
        let seize = |entry: fs::DirEntry| {
            let token = entry.file_name().into_string().ok().filter(|name| !name.starts_with('.'))?;
            Some(Lease { token, file: Some((entry.path(), private::try_lock(&entry.path()).ok()??)) })
        };
        entries.filter_map(seize).collect()
    }
}

impl Lease {
    /// Not under TMPDIR, which may be too long for a socket's path.
    fn folder_path(&self) -> PathBuf {
        Path::new("/tmp").join(format!("harness-{}", self.token))
    }

    /// For files that are needed as long as the lease is.
    pub fn folder(&self) -> Result<PathBuf> {
        private::folder(self.folder_path()).context("cannot make a private folder in /tmp")
    }

    /// For a lease that has no container left.
    pub fn release(&self) {
        let _ = fs::remove_dir_all(self.folder_path());
        if let Some((path, _)) = &self.file {
            let _ = fs::remove_file(path);
        }
    }

    /// For an abandoned lease whose containers have just been removed.
    pub fn swept(self) -> Result<()> {
        let Some((path, file)) = &self.file else { return Ok(()) };
        let _ = fs::remove_dir_all(self.folder_path());
        let marked = file.metadata()?;
        if marked.len() == 0 {
            File::options().append(true).open(path)?.write_all(b"swept")?;
        } else if marked.modified()?.elapsed().is_ok_and(|age| age > SETTLING) {
            self.release();
        }
        Ok(())
    }
}
