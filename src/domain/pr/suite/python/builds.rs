//! Remembers what an install made, since most trials differ only in Python that no build reads.

use std::cell::RefCell;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;

use crate::data::hash::Sha;
use crate::data::tree::Kind;
use crate::domain::pr::suite::{Checkout, WORK_DIR};
use crate::store::unpack::unpack;

const MOST_BYTES: u64 = 64 << 20;
const MOST_BUILDS: usize = 4;
/// These compile Python files, copy them, or build again on import.
const READ_PYTHON: [&str; 5] = ["cython", "mypyc", "mesonpy", "scikit", "cffi"];

type Made = Vec<(String, Kind, Vec<u8>)>;

#[derive(Default)]
pub struct Builds(RefCell<Vec<(Sha, Made)>>);

/// The same for trees that build alike, or nothing where that cannot be told.
pub fn key(checkout: &Checkout) -> Result<Option<Sha>> {
    let description = (checkout.text("pyproject.toml")? + &checkout.text("setup.py")?).to_lowercase();
    let read_by_a_build = |path: &str| {
        !path.ends_with(".py") || !path.contains('/') || path.contains("version") || path.contains("build")
    };
    let parts = checkout.files.iter().map(|(path, file)| {
        format!("{path}\0{}", if read_by_a_build(path) { file.sha.to_string() } else { String::new() })
    });
    Ok(READ_PYTHON.iter().all(|tool| !description.contains(tool)).then(|| Sha::of_parts(parts)))
}

impl Builds {
    /// Returns false if there is no such build.
    pub fn restore(&self, key: &Sha) -> Result<bool> {
        let builds = self.0.borrow();
        let Some((_, made)) = builds.iter().find(|(known, _)| known == key) else { return Ok(false) };
        for (path, ..) in made {
            let _ = fs::remove_file(Path::new(WORK_DIR).join(path));
        }
        unpack(Path::new(WORK_DIR), made.iter().map(|(path, kind, bytes)| (path, *kind, || Ok(bytes.clone()))))?;
        Ok(true)
    }

    /// Call this after the build and before any test, while no other process is alive.
    pub fn remember(&self, key: Sha, untouched: &[(PathBuf, SystemTime)]) {
        let is_made = |file: &(PathBuf, SystemTime)| {
            untouched.binary_search(file).is_err() && !file.0.to_string_lossy().contains("__pycache__")
        };
        let mut bytes = 0;
        let read = |(path, _): (PathBuf, SystemTime)| {
            let file = path.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
            bytes += file.len();
            let name = path.strip_prefix(WORK_DIR).ok()?.to_str()?.to_owned();
            Some((name, Kind::Executable, fs::read((bytes <= MOST_BYTES).then_some(&path)?).ok()?))
        };
        if let Some(made) = files().into_iter().filter(is_made).map(read).collect() {
            let mut builds = self.0.borrow_mut();
            builds.insert(0, (key, made));
            builds.truncate(MOST_BUILDS);
        }
    }
}

/// All that is in the work folder and is no folder, with when it was written, in order.
pub fn files() -> Vec<(PathBuf, SystemTime)> {
    let entries = ignore::WalkBuilder::new(WORK_DIR).standard_filters(false).build().flatten();
    let dated = |entry: ignore::DirEntry| {
        Some((entry.metadata().ok().filter(|file| !file.is_dir())?.modified().ok()?, entry.into_path()))
    };
    let mut files: Vec<_> = entries.filter_map(dated).map(|(written, path)| (path, written)).collect();
    files.sort();
    files
}
