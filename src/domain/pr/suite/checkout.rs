//! A tree that can be altered, and written out as a fresh writable copy.

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use anyhow::Result;

use crate::data::hash::Sha;
use crate::data::text;
use crate::data::tree::Kind;
use crate::store::inputs::{self, Mount};
use crate::store::unpack::unpack;

/// Where pytest looks for its configuration, in order, and what must stand in the file.
const PYTEST_CONFIG: [(&str, &str); 7] = [
    ("pytest.toml", ""),
    (".pytest.toml", ""),
    ("pytest.ini", ""),
    (".pytest.ini", ""),
    ("pyproject.toml", "[tool.pytest"),
    ("tox.ini", "[pytest]"),
    ("setup.cfg", "[tool:pytest]"),
];

#[derive(Clone)]
pub struct File {
    pub kind: Kind,
    pub sha: Sha,
    source: Source,
}

#[derive(Clone)]
enum Source {
    Mounted(inputs::Source),
    Made(Rc<[u8]>),
}

impl PartialEq for File {
    fn eq(&self, other: &Self) -> bool {
        (self.kind, self.sha) == (other.kind, other.sha)
    }
}

impl File {
    pub fn made(bytes: &[u8], kind: Kind) -> Self {
        Self { kind, sha: Sha::of(bytes), source: Source::Made(bytes.into()) }
    }

    pub fn mounted(mount: &Mount, path: &str) -> Option<Self> {
        mount.files.get(path).map(|entry| Self {
            kind: entry.kind,
            sha: entry.sha256,
            source: Source::Mounted(mount.source.clone()),
        })
    }

    fn read(&self) -> Result<Vec<u8>> {
        match &self.source {
            Source::Mounted(source) => source.read(&self.sha),
            Source::Made(bytes) => Ok(bytes.to_vec()),
        }
    }
}

#[derive(Clone)]
pub struct Checkout {
    /// What the trace calls it.
    pub label: String,
    pub files: BTreeMap<String, File>,
    pub pytest_config: Option<String>,
}

impl Checkout {
    pub fn of(label: &str, mount: &Mount) -> Result<Self> {
        let files = mount.files.keys().filter_map(|path| Some((path.clone(), File::mounted(mount, path)?))).collect();
        let mut checkout = Self { label: label.to_owned(), files, pytest_config: None };
        for (path, section) in PYTEST_CONFIG.into_iter().rev() {
            if mount.has(path) && checkout.text(path)?.contains(section) {
                checkout.pytest_config = Some(path.to_owned());
            }
        }
        Ok(checkout)
    }

    /// Empty where there is no such file.
    pub fn text(&self, path: &str) -> Result<String> {
        Ok(text::decode(&self.files.get(path).map(File::read).transpose()?.unwrap_or_default()).into_owned())
    }

    pub fn with_tests_of(mut self, other: &Self, is_test: &dyn Fn(&str) -> bool) -> Result<Self> {
        let own_config = self.pytest_config.as_ref().map(|path| (path.clone(), self.files[path].clone()));
        self.label = format!("{} with the {}'s tests", self.label, other.label);
        self.files.retain(|path, _| !is_test(path));
        self.files.extend(
            other.files.iter().filter(|(path, _)| is_test(path)).map(|(path, file)| (path.clone(), file.clone())),
        );
        self.pytest_config = other.pytest_config.clone();
        // pyproject.toml and setup.cfg also describe the code, so the other's goes beside ours.
        let theirs = other.pytest_config.as_ref().map(|path| (path.clone(), other.files[path].clone()));
        if own_config != theirs {
            let (name, file) = theirs.unwrap_or_else(|| ("pytest.ini".into(), File::made(b"[pytest]\n", Kind::File)));
            if self.files.get(&name) != Some(&file) {
                let name = format!(".{}-{name}", other.label);
                self.files.insert(name.clone(), file);
                self.pytest_config = Some(name);
            }
        }
        Ok(self)
    }

    pub fn write(&self, dir: &Path) -> Result<()> {
        unpack(dir, self.files.iter().map(|(path, file)| (path, file.kind, || file.read())))
    }
}
