//! Writes a tree out as real files. Only a worker does this, in its scratch folder.

use std::ffi::OsStr;
use std::fs::{self, OpenOptions};
use std::io::ErrorKind::{AlreadyExists, NotADirectory};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::Path;

use anyhow::{Context, Result};

use crate::data::tree::Kind;

/// Links come last, so that nothing is written through one. Of two paths that clash, the first stays.
pub fn unpack<'a, Read: FnOnce() -> Result<Vec<u8>>>(
    dir: &Path,
    files: impl Iterator<Item = (&'a String, Kind, Read)>,
) -> Result<()> {
    fs::create_dir_all(dir)?;
    let (links, files): (Vec<_>, Vec<_>) = files.partition(|(_, kind, _)| *kind == Kind::Symlink);
    for (path, kind, read) in files.into_iter().chain(links) {
        let (target, bytes) = (dir.join(path), read()?);
        let mode = if kind == Kind::Executable { 0o755 } else { 0o644 };
        let written = fs::create_dir_all(target.parent().unwrap_or(dir)).and_then(|()| match kind {
            Kind::Symlink => symlink(OsStr::from_bytes(&bytes), &target),
            _ => OpenOptions::new().write(true).create_new(true).mode(mode).open(&target)?.write_all(&bytes),
        });
        if !written.as_ref().is_err_and(|error| matches!(error.kind(), AlreadyExists | NotADirectory)) {
            written.with_context(|| format!("cannot copy {path} to the scratch folder"))?;
        }
    }
    Ok(())
}
