//! What a work tree holds that its last commit does not. Filters are not run to find out.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use gix::{ObjectId, Repository};

use super::collector::{self, Collector, MOST_FILE_BYTES};
use crate::data::hash::Sha;
use crate::data::text;
use crate::data::tree::{self, Entry, Kind, Tree};

const LFS_POINTER: &[u8] = b"version https://git-lfs";

/// A file in the work tree, unless a link on the way to it leads elsewhere.
fn examine(root: &Path, path: &str) -> Option<(Kind, std::fs::Metadata)> {
    let folder = root.join(tree::parent(path));
    folder.canonicalize().is_ok_and(|real| real == folder).then(|| collector::examine(&root.join(path)))?
}

/// The file as git would commit it: a checkout may have added the carriage returns.
fn content(root: &Path, path: &str, kind: Kind, committed: &[u8]) -> Result<Vec<u8>> {
    let bytes = collector::read(&root.join(path), kind)?;
    if committed.is_empty() || committed.contains(&b'\r') || text::is_binary(&bytes) {
        return Ok(bytes);
    }
    let unix = |line: &[u8]| line.strip_suffix(b"\r\n").map_or(line.to_vec(), |line| [line, b"\n"].concat());
    Ok(text::byte_lines(&bytes).into_iter().flat_map(unix).collect())
}

/// The paths that are modified, deleted, or new and not ignored.
pub fn differences(
    repo: &Repository,
    root: &Path,
    head: &Tree,
    ids: &BTreeMap<String, ObjectId>,
    collector: &Collector<'_>,
) -> Result<Vec<String>> {
    let index = repo.index_or_empty().ok();
    let differs = |path: &str, entry: &Entry| -> Result<bool> {
        let staged = index.as_ref().and_then(|index| index.entry_by_path(path.into()));
        if staged.is_some_and(|staged| staged.flags.contains(gix::index::entry::Flags::SKIP_WORKTREE)) {
            return Ok(false);
        }
        let Some((kind, metadata)) = examine(root, path) else { return Ok(true) };
        let modified = (metadata.mtime() as u32, metadata.mtime_nsec() as u32, metadata.len() as u32);
        if staged.is_some_and(|staged| {
            Some(&staged.id) == ids.get(path)
                && (staged.stat.mtime.secs, staged.stat.mtime.nsecs, staged.stat.size) == modified
        }) {
            return Ok(false);
        }
        let committed = collector.snapshot.read(&entry.sha256)?;
        Ok(!committed.starts_with(LFS_POINTER)
            && (metadata.len() > MOST_FILE_BYTES.0
                || !content(root, path, kind, &committed).is_ok_and(|now| Sha::of(now) == entry.sha256)))
    };
    let mut paths = BTreeSet::new();
    for (path, entry) in head {
        if differs(path, entry)? {
            paths.insert(path.clone());
        }
    }

    let mut walk = ignore::WalkBuilder::new(root);
    walk.hidden(false)
        .ignore(false)
        .parents(false)
        .filter_entry(|entry| entry.file_name() != ".git" && !entry.path().join(".git").exists());
    let untracked =
        walk.build().flatten().filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_str()?.to_owned()));
    // A file can be added in spite of an ignore rule.
    let staged = index.iter().flat_map(|index| index.entries().iter().map(|entry| entry.path(index).to_string()));
    let is_new = |path: &String| {
        !ids.contains_key(path)
            && tree::is_inside(path)
            && collector.own_folder(path).is_none()
            && examine(root, path).is_some()
    };
    paths.extend(untracked.chain(staged).filter(is_new));
    Ok(paths.into_iter().collect())
}

pub fn include(root: &Path, paths: &[String], head: &mut Tree, collector: &mut Collector<'_>) -> Result<()> {
    for path in paths {
        let committed =
            head.remove(path).map(|entry| collector.snapshot.read(&entry.sha256)).transpose()?.unwrap_or_default();
        if let Some((kind, metadata)) = examine(root, path) {
            let entry = collector.store(path, kind, metadata.len(), || content(root, path, kind, &committed))?;
            head.extend(entry.map(|entry| (path.clone(), entry)));
        }
    }
    Ok(())
}
