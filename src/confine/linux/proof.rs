//! Asks the kernel, not the engine, whether the walls are there. It sends no packet.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use regex::bytes::{Captures, Regex};
use rustix::fs::{Access, StatVfsMountFlags, access, statfs, statvfs};

use crate::data::plan::Limits;
use crate::data::protocol::{INPUT_DIR, WRITABLE_DIRS};

pub fn no_privileges() -> Result<()> {
    let is_root = rustix::process::getuid().is_root() || rustix::process::geteuid().is_root();
    ensure!(!is_root && rustix::thread::capabilities(None)?.permitted.is_empty(), "the worker has privileges");
    ensure!(fs::read_link("/proc/self")? == Path::new("1"), "the host's processes can be seen");
    Ok(())
}

/// Kernels without IPv6 lack its tables.
fn table(name: &str) -> Result<String> {
    match fs::read(format!("/proc/net/{name}")) {
        Err(_) if name.contains('6') => Ok(String::new()),
        read => read.map(String::from_utf8_lossy_owned).context("the network cannot be examined"),
    }
}

pub fn no_route() -> Result<()> {
    let (v4, v6) = (table("route")?, table("ipv6_route")?);
    let v4 = v4.lines().skip(1).filter_map(|line| line.split_whitespace().next());
    if let Some(device) =
        v4.chain(v6.lines().filter_map(|line| line.split_whitespace().last())).find(|name| *name != "lo")
    {
        bail!("there is a network, through {device}");
    }
    Ok(())
}

/// Nobody has opened a socket in a network namespace of our own.
pub fn no_neighbours() -> Result<()> {
    // The tables of sockets take milliseconds to read, and their counts do not.
    let counts = table("sockstat")? + &table("sockstat6")?;
    let is_in_use = |line: &str| line.split_once(": inuse ").is_some_and(|(_, counts)| !counts.starts_with('0'));
    let is_shared = counts.lines().any(is_in_use) || table("unix")?.lines().count() > 1;
    ensure!(!is_shared, "the network is shared with other programs");
    Ok(())
}

pub fn no_shared_memory() -> Result<()> {
    let is_used = |kind| super::census::read(format!("/proc/sysvipc/{kind}")).lines().count() > 1;
    let has_files =
        ["/dev/shm", "/dev/mqueue"].iter().any(|dir| fs::read_dir(dir).is_ok_and(|mut files| files.next().is_some()));
    ensure!(!["shm", "msg", "sem"].into_iter().any(is_used) && !has_files, "memory is shared with other programs");
    Ok(())
}

/// Only the scratch folders can be written to, and they are of bounded size.
pub fn mounts(ceiling: &Limits, landlock: bool) -> Result<()> {
    let points = mount_points(&fs::read("/proc/self/mountinfo")?);
    let is_in_memory =
        |path: &Path| statfs(path).is_ok_and(|found| i128::from(found.f_type) == i128::from(libc::TMPFS_MAGIC));
    for dir in WRITABLE_DIRS.map(Path::new) {
        let size = statvfs(dir).map_or(0, |found| found.f_blocks * found.f_frsize);
        let is_bounded = is_in_memory(dir) && (1..=ceiling.scratch.saturating_add(1 << 16)).contains(&size);
        ensure!(is_bounded && points.iter().any(|point| point == dir), "{} has no limit on its size", dir.display());
    }
    let is_writable =
        |point: &&PathBuf| statvfs(*point).is_ok_and(|found| !found.f_flag.contains(StatVfsMountFlags::RDONLY));
    for point in points.iter().filter(is_writable) {
        let is_harmless = match point {
            _ if WRITABLE_DIRS.iter().any(|dir| point == Path::new(dir)) => true,
            _ if point == Path::new("/") || point.starts_with(INPUT_DIR) => false,
            _ if WRITABLE_DIRS.iter().any(|dir| point.starts_with(dir)) => false,
            _ if ["/proc", "/sys", "/dev"].iter().any(|dir| point.starts_with(dir)) => {
                landlock || !(point.is_dir() && is_in_memory(point) && access(point, Access::WRITE_OK).is_ok())
            }
            // An image's own volumes, and a pod's /etc/hosts.
            _ => landlock || (point.is_file() && access(point, Access::WRITE_OK).is_err()),
        };
        ensure!(is_harmless, "{} is not read-only", point.display());
    }
    Ok(())
}

fn mount_points(mountinfo: &[u8]) -> Vec<PathBuf> {
    let unescape = |point: &[u8]| {
        let byte = |found: &Captures<'_>| [found[1].iter().fold(0, |byte, digit| byte << 3 | (digit - b'0'))];
        match point.contains(&b'\\') {
            true => Regex::new(r"\\([0-3][0-7]{2})").unwrap().replace_all(point, byte).into_owned(),
            false => point.to_vec(),
        }
    };
    let points = mountinfo.split(|byte| *byte == b'\n').filter_map(|line| line.split(|byte| *byte == b' ').nth(4));
    points.map(|point| OsString::from_vec(unescape(point)).into()).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_name_hides_a_mount(name in "[a-c0-7é \t\n\\\\]{1,12}") {
            let escape = |c: char| if " \t\n\\".contains(c) { format!("\\{:03o}", c as u32) } else { c.into() };
            let line = format!("86 84 0:48 / /{} rw - tmpfs tmpfs rw\n", name.chars().map(escape).collect::<String>());
            prop_assert_eq!(mount_points(line.as_bytes()), [PathBuf::from(format!("/{name}"))]);
        }
    }
}
