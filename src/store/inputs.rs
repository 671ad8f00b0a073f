//! The files of one slice, read the same way by its worker and by the validator.

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;

use super::pack::Pack;
use super::snapshot::Snapshot;
use crate::data::hash::Sha;
use crate::data::name::Name;
use crate::data::plan::EARLIER;
use crate::data::text;
use crate::data::tree::Tree;

/// Where the bytes of a tree's files are.
#[derive(Clone)]
pub enum Source {
    Folder(Rc<Snapshot>),
    Streamed(Rc<Pack>),
}

impl Source {
    pub fn read(&self, sha: &Sha) -> Result<Vec<u8>> {
        match self {
            Self::Folder(snapshot) => snapshot.read(sha),
            Self::Streamed(pack) => pack.read(sha),
        }
    }
}

#[derive(Clone)]
pub struct Mount {
    pub files: Rc<Tree>,
    pub source: Source,
}

impl Mount {
    pub fn new(snapshot: &Rc<Snapshot>, tree: &Sha) -> Result<Self> {
        Ok(Self { files: snapshot.tree(tree)?, source: Source::Folder(snapshot.clone()) })
    }

    /// A worker's view, after checking the tree and each of its files against their hashes.
    pub fn checked(source: Source, tree: &Sha) -> Result<Self> {
        let list = source.read(tree)?;
        ensure!(Sha::of(&list) == *tree, "the file list {tree} does not match its hash");
        let files: Tree = serde_json::from_slice(&list)?;
        for (path, entry) in &files {
            ensure!(Sha::of(source.read(&entry.sha256)?) == entry.sha256, "{path} does not match its hash");
        }
        Ok(Self { files: files.into(), source })
    }

    pub fn has(&self, path: &str) -> bool {
        self.files.contains_key(path)
    }

    pub fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        self.files.get(path).map(|entry| self.source.read(&entry.sha256)).transpose()
    }

    pub fn text(&self, path: &str) -> Result<Option<String>> {
        Ok(self.read(path)?.map(|bytes| text::decode(&bytes).into_owned()))
    }

    pub fn unpack(&self, dir: &Path) -> Result<()> {
        super::unpack::unpack(
            dir,
            self.files.iter().map(|(path, entry)| (path, entry.kind, || self.source.read(&entry.sha256))),
        )
    }

    pub fn json<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        let parse =
            |bytes: Vec<u8>| serde_json::from_slice(&bytes).with_context(|| format!("{path} is not what was expected"));
        self.read(path)?.map(parse).transpose()
    }
}

pub struct Inputs(pub BTreeMap<Name, Mount>);

impl Inputs {
    /// The host's view, straight from the run's snapshot.
    pub fn in_snapshot(snapshot: &Rc<Snapshot>, mounts: &BTreeMap<Name, Sha>) -> Result<Self> {
        mounts
            .iter()
            .map(|(name, tree)| Ok((name.clone(), Mount::new(snapshot, tree)?)))
            .collect::<Result<_>>()
            .map(Self)
    }

    pub fn mount(&self, name: &str) -> Result<&Mount> {
        self.0.get(name).with_context(|| format!("the slice has no mount `{name}`"))
    }

    /// The output of an earlier slice, unless that slice failed without one.
    pub fn earlier<T: DeserializeOwned>(&self, slice: &str) -> Result<Option<T>> {
        self.0.get(EARLIER).map_or(Ok(None), |mount| mount.json(slice))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::tree::Kind;

    #[test]
    fn a_worker_refuses_a_mount_that_does_not_match_its_hashes() {
        let dir = tempfile::tempdir().unwrap();
        let snapshot = Rc::new(Snapshot::at(dir.path().to_owned()));
        let entry = snapshot.put_entry(b"x = 1\n", Kind::File).unwrap();
        let tree = snapshot.put_json(&Tree::from([("a.py".into(), entry)])).unwrap();
        let open = || Mount::checked(Source::Folder(snapshot.clone()), &tree);
        assert_eq!(open().unwrap().text("a.py").unwrap().unwrap(), "x = 1\n");

        std::fs::remove_file(snapshot.path(&entry.sha256)).unwrap();
        std::fs::write(snapshot.path(&entry.sha256), "x = 2\n").unwrap();
        assert_eq!(open().err().unwrap().to_string(), "a.py does not match its hash");
    }
}
