//! A flat folder of files, each named by the SHA-256 of its bytes.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::data::hash::Sha;
use crate::data::name::Name;
use crate::data::plan::{EARLIER, Slice};
use crate::data::tree::{Entry, Kind, Tree};

const READ_ONLY: u32 = 0o444;
/// Each student has a tree, and few are needed at a time.
const TREES_KEPT: usize = 64;

pub struct Snapshot {
    dir: PathBuf,
    /// Where the files of all runs are found by hash, so that equal files share their bytes.
    pool: Option<PathBuf>,
    trees: RefCell<HashMap<Sha, Rc<Tree>>>,
}

impl Snapshot {
    pub fn at(dir: PathBuf) -> Self {
        Self::pooled(dir, None)
    }

    pub fn pooled(dir: PathBuf, pool: Option<PathBuf>) -> Self {
        Self { dir, pool, trees: RefCell::default() }
    }

    /// Opens the same snapshot on any thread.
    pub fn opener(&self) -> impl Fn() -> Self + Sync + use<> {
        let (dir, pool) = (self.dir.clone(), self.pool.clone());
        move || Self::pooled(dir.clone(), pool.clone())
    }

    pub fn free_space(&self) -> Result<u64> {
        let disk = rustix::fs::statvfs(&self.dir)?;
        Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    pub fn path(&self, sha: &Sha) -> PathBuf {
        self.dir.join(sha.to_string())
    }

    pub fn put(&self, bytes: &[u8]) -> Result<Sha> {
        let sha = Sha::of(bytes);
        let path = self.path(&sha);
        let pooled = self.pool.as_ref().map(|pool| pool.join(sha.to_string()));
        // A file that was altered through one run must not spread to the next.
        let share =
            |pooled: &PathBuf| fs::read(pooled).is_ok_and(|same| same == bytes) && fs::hard_link(pooled, &path).is_ok();
        if path.exists() || pooled.as_ref().is_some_and(share) {
            return Ok(sha);
        }
        let mut file = tempfile::NamedTempFile::new_in(&self.dir).context("cannot write to the snapshot")?;
        file.write_all(bytes).context("cannot write to the snapshot")?;
        // The worker runs as another user. The run folder keeps everyone else out.
        file.as_file().set_permissions(Permissions::from_mode(READ_ONLY))?;
        file.persist(&path)?;
        if let Some(pooled) = pooled {
            let _ = fs::remove_file(&pooled);
            let _ = fs::hard_link(path, pooled);
        }
        Ok(sha)
    }

    pub fn put_entry(&self, bytes: &[u8], kind: Kind) -> Result<Entry> {
        Ok(Entry { sha256: self.put(bytes)?, size: bytes.len() as u64, kind })
    }

    pub fn put_json(&self, value: &impl Serialize) -> Result<Sha> {
        self.put(&serde_json::to_vec(value)?)
    }

    pub fn read(&self, sha: &Sha) -> Result<Vec<u8>> {
        fs::read(self.path(sha)).with_context(|| format!("cannot read {sha} from the snapshot"))
    }

    pub fn read_json<T: DeserializeOwned>(&self, sha: &Sha) -> Result<T> {
        serde_json::from_slice(&self.read(sha)?)
            .with_context(|| format!("{sha} in the snapshot is not what was expected"))
    }

    pub fn tree(&self, sha: &Sha) -> Result<Rc<Tree>> {
        if let Some(tree) = self.trees.borrow().get(sha) {
            return Ok(tree.clone());
        }
        let tree = Rc::new(self.read_json::<Tree>(sha)?);
        let mut trees = self.trees.borrow_mut();
        if trees.len() >= TREES_KEPT {
            trees.retain(|_, tree| Rc::strong_count(tree) > 1);
        }
        trees.insert(*sha, tree.clone());
        Ok(tree)
    }

    /// Makes `dir` a snapshot that holds one tree and nothing else.
    pub fn export(&self, tree: &Sha, dir: &Path) -> Result<()> {
        fs::create_dir_all(dir)?;
        fs::set_permissions(dir, Permissions::from_mode(0o755))?;
        let export = Self::at(dir.to_owned());
        for sha in self.parts(tree)? {
            // A copied run may have lost the mode that lets the worker read it.
            let readable =
                self.path(&sha).metadata().is_ok_and(|file| file.permissions().mode() & READ_ONLY == READ_ONLY);
            if !(readable && fs::hard_link(self.path(&sha), export.path(&sha)).is_ok()) {
                export.copy(self, &sha)?;
            }
        }
        Ok(())
    }

    /// A tree's files and its own list.
    pub fn parts(&self, tree: &Sha) -> Result<Vec<Sha>> {
        Ok(self.tree(tree)?.values().map(|entry| entry.sha256).chain([*tree]).collect())
    }

    /// Takes a file from another snapshot, if it still matches its hash.
    pub fn copy(&self, from: &Snapshot, sha: &Sha) -> Result<()> {
        ensure!(self.path(sha).exists() || self.put(&from.read(sha)?)? == *sha, "{sha} does not match its hash");
        Ok(())
    }

    /// Takes all files of a snapshot that has been verified.
    pub fn adopt(&self, from: &Snapshot) -> Result<()> {
        for entry in fs::read_dir(&from.dir)? {
            if let Ok(sha) = Sha::try_from(entry?.file_name().to_string_lossy().into_owned())
                && fs::hard_link(from.path(&sha), self.path(&sha)).is_err()
            {
                self.copy(from, &sha)?;
            }
        }
        Ok(())
    }

    /// Stores the outputs of slices as a tree, each under its slice's id.
    pub fn put_outputs<'a>(&self, outputs: impl Iterator<Item = (&'a Name, &'a Sha)>) -> Result<Sha> {
        let entry = |(id, &sha256): (&Name, &Sha)| {
            Ok((id.to_string(), Entry { sha256, size: self.path(&sha256).metadata()?.len(), kind: Kind::File }))
        };
        self.put_json(&outputs.map(entry).collect::<Result<Tree>>()?)
    }

    /// A slice's own mounts, and one for the outputs of the slices that it needs.
    pub fn mounts(&self, slice: &Slice, outputs: &BTreeMap<Name, Sha>) -> Result<BTreeMap<Name, Sha>> {
        let mut mounts = slice.mounts.clone();
        if !slice.needs.is_empty() {
            mounts.insert(
                Name::new(EARLIER),
                self.put_outputs(slice.needs.iter().filter_map(|id| outputs.get_key_value(id)))?,
            );
        }
        Ok(mounts)
    }
}
