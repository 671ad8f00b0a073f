//! What differs between two trees, down to hunks without context.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::ops::Range;

use anyhow::Result;
use imara_diff::{Algorithm, Diff, InternedInput, Interner};
use serde::{Deserialize, Serialize};

use crate::data::text::{self, byte_lines};
use crate::data::tree::{Kind, file_name};
use crate::store::inputs::Mount;

const MOST_TEXT_BYTES: u64 = 8 << 20;
/// Past this many pairs of a deleted and an added file, only files of one name are compared.
const MOST_RENAME_PAIRS: usize = 10_000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// The path at base, unless the file is new.
    pub old: Option<String>,
    /// The path at head, unless the file is deleted.
    pub new: Option<String>,
    pub content: Content,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Text(Vec<Hunk>),
    Binary,
    Symlink,
    TooLarge,
}

/// Lines counted from 0.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hunk {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

impl Hunk {
    /// Its lines at head, counted from 1.
    pub fn head_lines(&self) -> Range<u32> {
        self.new.start as u32 + 1..self.new.end as u32 + 1
    }
}

impl Change {
    pub fn path(&self) -> &str {
        self.new.as_deref().or(self.old.as_deref()).unwrap_or_default()
    }

    pub fn hunks(&self) -> &[Hunk] {
        match &self.content {
            Content::Text(hunks) => hunks,
            _ => &[],
        }
    }

    /// The file at base and at head; empty where it is absent.
    pub fn sides(&self, base: &Mount, head: &Mount) -> Result<[Vec<u8>; 2]> {
        let read = |mount: &Mount, path: &Option<String>| {
            anyhow::Ok(path.as_ref().map(|path| mount.read(path)).transpose()?.flatten().unwrap_or_default())
        };
        Ok([read(base, &self.old)?, read(head, &self.new)?])
    }
}

/// Lines added and removed.
pub fn totals<'a>(changes: impl IntoIterator<Item = &'a Change>) -> (usize, usize) {
    changes
        .into_iter()
        .flat_map(Change::hunks)
        .fold((0, 0), |(added, removed), hunk| (added + hunk.new.len(), removed + hunk.old.len()))
}

pub fn changes(base: &Mount, head: &Mount) -> Result<Vec<Change>> {
    let mut renames = renames(base, head)?;
    let moved: HashSet<_> = renames.values().copied().collect();
    let at_head = head.files.iter().filter(|(path, entry)| base.files.get(*path) != Some(entry));
    let at_head =
        at_head.map(|(path, _)| (base.has(path).then_some(path).or_else(|| renames.remove(path)), Some(path)));
    let deleted =
        base.files.keys().filter(|path| !head.has(path) && !moved.contains(path)).map(|path| (Some(path), None));
    let mut changes = Vec::new();
    for (old, new) in at_head.chain(deleted) {
        let entries = [old.map(|path| base.files[path]), new.map(|path| head.files[path])];
        let mut change = Change { old: old.cloned(), new: new.cloned(), content: Content::TooLarge };
        if entries.iter().flatten().any(|entry| entry.kind == Kind::Symlink) {
            change.content = Content::Symlink;
        } else if entries.iter().flatten().all(|entry| entry.size <= MOST_TEXT_BYTES) {
            let [before, after] = change.sides(base, head)?;
            change.content = if text::is_binary(&before) || text::is_binary(&after) {
                Content::Binary
            } else {
                Content::Text(hunks(&before, &after))
            };
        }
        changes.push(change);
    }
    changes.sort_by(|a, b| a.path().cmp(b.path()));
    Ok(changes)
}

/// A change of line endings alone makes no hunk: it would bury every real change in the file.
pub fn hunks(before: &[u8], after: &[u8]) -> Vec<Hunk> {
    fn key(line: &[u8]) -> Vec<u8> {
        line.strip_suffix(b"\r\n").map_or(line.to_vec(), |line| [line, b"\n"].concat())
    }
    let [before, after] = [before, after].map(|text| byte_lines(text).into_iter().map(key).collect::<Vec<_>>());
    let (mut diff, input) = compare(&before, &after);
    diff.postprocess_lines(&input);
    ranges(&diff)
}

/// The differences between two lists of words.
pub fn word_hunks(before: &[&[u8]], after: &[&[u8]]) -> Vec<Hunk> {
    ranges(&compare(before, after).0)
}

fn compare<'a, T: Eq + Hash>(before: &'a [T], after: &'a [T]) -> (Diff, InternedInput<&'a T>) {
    let interner = Interner::new(before.len() + after.len());
    let mut input = InternedInput { before: Vec::new(), after: Vec::new(), interner };
    input.update_before(before.iter());
    input.update_after(after.iter());
    (Diff::compute(Algorithm::Histogram, &input), input)
}

fn ranges(diff: &Diff) -> Vec<Hunk> {
    let wide = |range: Range<u32>| range.start as usize..range.end as usize;
    diff.hunks().map(|hunk| Hunk { old: wide(hunk.before), new: wide(hunk.after) }).collect()
}

/// New paths with the old paths that they came from: the same bytes, or half of the same lines.
fn renames<'a>(base: &'a Mount, head: &'a Mount) -> Result<HashMap<&'a String, &'a String>> {
    let only_in = |one: &'a Mount, other: &'a Mount| {
        one.files.iter().filter(move |(path, entry)| !other.has(path) && entry.size > 0)
    };
    let mut by_content = HashMap::<_, Vec<_>>::new();
    for (path, entry) in only_in(base, head).rev() {
        by_content.entry(entry.sha256).or_default().push(path);
    }
    let mut renames: HashMap<_, _> = only_in(head, base)
        .filter_map(|(path, entry)| Some((path, by_content.get_mut(&entry.sha256)?.pop()?)))
        .collect();

    let taken: HashSet<_> = renames.iter().flat_map(|(new, old)| [*new, *old]).collect();
    let line_sets = |one, other| -> Result<Vec<(&'a String, HashSet<u64>)>> {
        let left = only_in(one, other).filter(|(path, entry)| !taken.contains(path) && entry.size <= MOST_TEXT_BYTES);
        let hash = |line: &[u8]| {
            std::hash::BuildHasher::hash_one(
                &std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::new(),
                line.trim_ascii(),
            )
        };
        left.map(|(path, _)| {
            Ok((path, byte_lines(&one.read(path)?.unwrap_or_default()).into_iter().map(hash).collect()))
        })
        .collect()
    };
    let deleted = line_sets(base, head)?;
    let added = if deleted.is_empty() { Vec::new() } else { line_sets(head, base)? };
    let many = deleted.len() * added.len() > MOST_RENAME_PAIRS;
    let group = |path: &'a str| if many { file_name(path) } else { "" };
    let mut groups = HashMap::<_, Vec<_>>::new();
    for (path, lines) in deleted {
        groups.entry(group(path)).or_default().push((path, lines));
    }
    for (new, lines) in added {
        let Some(candidates) = groups.get_mut(group(new)) else { continue };
        let percent = |other: &HashSet<u64>| 100 * lines.intersection(other).count() / lines.len().max(other.len());
        let scores = candidates.iter().take(MOST_RENAME_PAIRS.isqrt()).map(|(_, other)| percent(other)).enumerate();
        if let Some((best, _)) = scores.max_by_key(|&(_, score)| score).filter(|&(_, score)| score >= 50) {
            renames.insert(new, candidates.remove(best).0);
        }
    }
    Ok(renames)
}
