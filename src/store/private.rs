//! Files and folders that only their owner can use. A pull request can commit a `runs` folder, but
//! git cannot give what it checks out these modes.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::data::error::Failure;

pub fn is_private(path: &Path) -> bool {
    let is_ours = |found: &fs::Metadata| found.uid() == rustix::process::geteuid().as_raw();
    path.symlink_metadata().is_ok_and(|found| !found.is_symlink() && found.mode() & 0o077 == 0 && is_ours(&found))
}

/// Fails where something that may be another's has this name.
pub fn own(path: PathBuf) -> Result<PathBuf, Failure> {
    let name = path.file_name().unwrap_or_default().display();
    let foreign = Failure::input(format!("{name} is not private to you, so it may be somebody else's"));
    let is_own = path.symlink_metadata().is_err() || is_private(&path);
    is_own.then_some(path).ok_or(foreign.hint("if it is yours, `chmod 600` it"))
}

/// Makes the folder if need be. Nothing where it cannot be made, or someone else made it.
pub fn folder(path: PathBuf) -> Option<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o700).create(&path).ok()?;
    is_private(&path).then_some(path)
}

/// Writes a file that is either whole or absent, replacing whatever has its name.
pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(bytes)?;
    Ok(file.persist(path).map(drop)?)
}

/// Adds whole lines, which a line that a crash has cut short cannot spoil.
pub fn append(path: &Path, lines: &str) -> io::Result<File> {
    let mut file = OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path)?;
    file.lock()?;
    let mut last = *b"\n";
    file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
    file.write_all(format!("{}{lines}", if last == *b"\n" { "" } else { "\n" }).as_bytes())?;
    Ok(file)
}

/// As [`write`], for a file that must outlast a power cut before the next step is taken.
pub fn commit(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let dir = path.parent().unwrap_or(path);
    let mut file = tempfile::NamedTempFile::new_in(dir)?;
    file.write_all(bytes)?;
    file.as_file().set_permissions(fs::Permissions::from_mode(mode))?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(dir)?.sync_all()
}

/// Waits for a lock on a file or folder.
pub fn lock(path: &Path) -> io::Result<File> {
    let file = File::open(path)?;
    file.lock().map(|()| file)
}

/// A lock on a file or folder that ends with this process, however that ends. Nothing if it is held.
pub fn try_lock(path: &Path) -> io::Result<Option<File>> {
    let file = File::open(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(fs::TryLockError::WouldBlock) => Ok(None),
        Err(fs::TryLockError::Error(error)) => Err(error),
    }
}
