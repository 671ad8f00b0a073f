//! Measures and empties what untrusted code can leave behind.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};

use super::Jail;
use super::census::read;
use crate::data::protocol::WRITABLE_DIRS;

/// About what the kernel needs for a file, even an empty one.
const BYTES_PER_FILE: u64 = 1024;

pub fn used() -> u64 {
    let folders = WRITABLE_DIRS.into_iter().flat_map(rustix::fs::statvfs);
    folders.map(|dir| (dir.f_blocks - dir.f_bfree) * dir.f_frsize + (dir.f_files - dir.f_ffree) * BYTES_PER_FILE).sum()
}

impl Jail {
    pub fn wipe(&self) -> Result<()> {
        let _ = empty(Path::new("/dev/mqueue"));
        WRITABLE_DIRS.into_iter().try_for_each(|dir| empty(Path::new(dir))).context("cannot empty the scratch folders")
    }
}

/// These outlive their processes, and hold memory.
#[allow(unsafe_code)]
pub fn remove_ipc_objects() {
    let ids = |kind: &str| -> Vec<i32> {
        let table = read(format!("/proc/sysvipc/{kind}"));
        table.lines().filter_map(|line| line.split_whitespace().nth(1)?.parse().ok()).collect()
    };
    // SAFETY: a removal reads and writes no buffer.
    unsafe {
        ids("shm").into_iter().for_each(|id| _ = libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut()));
        ids("msg").into_iter().for_each(|id| _ = libc::msgctl(id, libc::IPC_RMID, std::ptr::null_mut()));
        ids("sem").into_iter().for_each(|id| _ = libc::semctl(id, 0, libc::IPC_RMID));
    }
}

/// Follows no link. Each inner folder is first moved to the top, so that no depth makes a path too long or the work slow.
fn empty(top: &Path) -> io::Result<()> {
    let mut free_names =
        (0u64..).map(|number| top.join(format!(".{number}"))).filter(|path| path.symlink_metadata().is_err());
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(&folder)?.collect::<io::Result<Vec<_>>>()? {
            if entry.file_type()?.is_dir() {
                fs::set_permissions(entry.path(), Permissions::from_mode(0o700))?;
                let moved = free_names.next().expect("the names never end");
                fs::rename(entry.path(), &moved)?;
                folders.push(moved);
            } else {
                fs::remove_file(entry.path())?;
            }
        }
        if folder != top {
            fs::remove_dir(folder)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_deeper_than_any_path_is_emptied_and_no_link_is_followed() {
        let (top, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let [deep, next] = [".0", ".1"].map(|name| top.path().join(name));
        fs::create_dir(&deep).unwrap();
        std::os::unix::fs::symlink(outside.path(), deep.join("link")).unwrap();
        fs::write(outside.path().join("kept"), "").unwrap();
        for _ in 0..3000 {
            fs::create_dir(&next).and_then(|()| fs::rename(&deep, next.join("inner"))).unwrap();
            fs::set_permissions(next.join("inner"), Permissions::from_mode(0o500)).unwrap();
            fs::rename(&next, &deep).unwrap();
        }
        empty(top.path()).unwrap();
        assert!(fs::read_dir(&top).unwrap().next().is_none() && outside.path().join("kept").exists());
    }
}
