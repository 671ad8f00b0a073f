//! A folder as a list of paths and hashes. No path from an input is ever created on the host.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::hash::Sha;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    File,
    Executable,
    /// The content is the link's target.
    Symlink,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub sha256: Sha,
    pub size: u64,
    #[serde(default, skip_serializing_if = "is_file")]
    pub kind: Kind,
}

fn is_file(kind: &Kind) -> bool {
    *kind == Kind::File
}

/// The most that the files of an input may hold.
pub const MOST_BYTES: u64 = 4 << 30;

pub type Tree = BTreeMap<String, Entry>;

/// Whether `path` is relative, stays inside its tree and is no part of a `.git` folder.
pub fn is_inside(path: &str) -> bool {
    !path.contains('\0')
        && path.split('/').all(|part| !matches!(part, "" | "." | "..") && !part.eq_ignore_ascii_case(".git"))
}

pub fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// In lower case, and empty where there is none.
pub fn extension(path: &str) -> String {
    file_name(path).rsplit_once('.').map_or_default(|(_, extension)| extension.to_lowercase())
}

/// The folder that holds `path`; empty at the top.
pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") }
}

pub fn size(tree: &Tree) -> u64 {
    tree.values().map(|entry| entry.size).sum()
}
