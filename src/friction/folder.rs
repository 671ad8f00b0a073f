//! `.agents/`. A pull request can commit such a folder, so only files that are private to the user are read.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use memchr::memmem::find;

use super::buffer::{self, Parsed};
use super::log::Log;
use super::observation::Observation;
use crate::data::error::Failure;
use crate::store::private;
use crate::store::runs::AGENTS;

pub const BUFFER: &str = "buffer.md";
const LOG: &str = "friction-log.json";
const KNOWLEDGE: &str = "knowledge.md";

/// A pattern in the knowledge file, where it is known by its heading.
pub struct Entry {
    pub heading: String,
    pub opening: String,
    pub steps: Vec<String>,
}

pub struct Folder(PathBuf);

impl Folder {
    /// It lies beside a folder called `runs`. One of another name may be all that harness was meant to write to.
    pub fn of(runs_dir: &Path) -> Self {
        let may_write = |dir: &&Path| rustix::fs::access(*dir, rustix::fs::Access::WRITE_OK).is_ok();
        let beside = runs_dir.parent().filter(|_| runs_dir.ends_with("runs")).filter(may_write);
        Self(beside.unwrap_or(runs_dir).join(AGENTS))
    }

    pub fn parent(&self) -> &Path {
        self.0.parent().unwrap_or(&self.0)
    }

    pub fn relative<'a>(&self, file: &'a Path) -> &'a Path {
        file.strip_prefix(self.parent()).unwrap_or(file)
    }

    fn file(&self, name: &str) -> Result<PathBuf> {
        ensure!(!self.0.is_symlink(), Failure::input(format!("{AGENTS} is a link, so it may be somebody else's")));
        Ok(private::own(self.0.join(name))?)
    }

    /// Every write is made under this lock.
    pub fn lock(&self) -> Result<File> {
        self.file(BUFFER)?;
        let make = || {
            fs::create_dir_all(&self.0)?;
            let ignore = self.0.join(".gitignore");
            if ignore.symlink_metadata().is_err() {
                private::write(&ignore, format!("/.gitignore\n/{BUFFER}\n/{LOG}\n").as_bytes())?;
            }
            private::lock(&self.0)
        };
        make().with_context(|| format!("cannot write to {}", self.0.display()))
    }

    pub fn add(&self, observations: &[Observation]) -> Result<()> {
        if observations.is_empty() {
            return Ok(());
        }
        let (_lock, blocks) = (self.lock()?, observations.iter().map(buffer::render).collect::<String>());
        private::append(&self.file(BUFFER)?, &blocks).map(drop).with_context(|| format!("cannot write {BUFFER}"))
    }

    fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        match fs::read(self.file(name)?) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some).with_context(|| format!("cannot read {name}")),
        }
    }

    pub fn buffer(&self) -> Result<Parsed> {
        Ok(buffer::parse(&self.read(BUFFER)?.unwrap_or_default()))
    }

    pub fn log(&self) -> Result<Log> {
        let damaged = |why| Failure::input(format!("{} cannot be read: {why}", self.0.join(LOG).display()));
        Ok(self.read(LOG)?.map(|bytes| Log::read(&bytes)).transpose().map_err(damaged)?.unwrap_or_default())
    }

    pub fn save(&self, log: &Log) -> Result<()> {
        private::commit(&self.file(LOG)?, &log.to_json()?, 0o600).with_context(|| format!("cannot write {LOG}"))
    }

    /// Leaves the buffer with these observations, and what could not be read.
    pub fn rewrite(&self, observations: &[Observation], kept: &[u8]) -> Result<()> {
        let blocks: String = observations.iter().map(buffer::render).collect();
        private::commit(&self.file(BUFFER)?, &[blocks.as_bytes(), kept].concat(), 0o600)
            .with_context(|| format!("cannot write {BUFFER}"))
    }

    /// Adds the entries and steps that the file lacks. It is for people, who may edit and commit it.
    pub fn add_knowledge(&self, entries: &[Entry]) -> Result<PathBuf> {
        let path = self.0.join(KNOWLEDGE);
        ensure!(!path.is_symlink(), Failure::input(format!("{KNOWLEDGE} is a link, which may lead anywhere")));
        let mut text = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => b"# What harness has learnt here\n".into(),
            read => read.with_context(|| format!("cannot read {KNOWLEDGE}"))?,
        };
        for Entry { heading, opening, steps } in entries {
            let start = find(&text, heading.as_bytes()).unwrap_or_else(|| {
                text.extend([heading, opening].into_iter().flat_map(String::as_bytes));
                text.len() - heading.len() - opening.len()
            });
            let end = find(&text[start + 1..], b"\n## ").map_or(text.len(), |length| start + 1 + length);
            let new = steps.iter().filter(|step| find(&text[start..end], step.as_bytes()).is_none());
            let lines: String = new.flat_map(|step| [step, "\n"]).collect();
            let is_mid_line = !lines.is_empty() && !text[..end].ends_with(b"\n");
            text.splice(end..end, is_mid_line.then_some(b'\n').into_iter().chain(lines.into_bytes()));
        }
        let mode = path.metadata().map_or(0o600, |file| file.permissions().mode());
        private::commit(&path, &text, mode).with_context(|| format!("cannot write {KNOWLEDGE}"))?;
        Ok(path)
    }
}
