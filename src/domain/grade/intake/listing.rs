//! The files of a folder or of a platform's zip, before any is read.

use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use anyhow::{Result, ensure};
use zip::ZipArchive;

use crate::data::error::Failure;
use crate::data::plan::Skipped;
use crate::data::text::decode;
use crate::store::runs;

pub const JUNK: &str = "it is a tool's own, and no part of the work";
const MOST_FILES: usize = 1_000_000;
const MOST_TEXT_BYTES: u64 = 64 << 20;

#[derive(Clone)]
pub struct Item {
    pub path: String,
    /// Its place in the input, for people.
    pub origin: String,
    pub size: u64,
    pub is_executable: bool,
    pub source: Source,
}

#[derive(Clone)]
pub enum Source {
    Disk(PathBuf),
    /// An archive of the reader's, and an entry of that.
    Zipped(usize, usize),
    Text(String),
    /// Completes "PATH …".
    Refused(&'static str),
}

const JUNK_NAMES: [&str; 21] = [
    "__MACOSX",
    ".DS_Store",
    "Thumbs.db",
    "desktop.ini",
    ".git",
    ".hg",
    ".svn",
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".ipynb_checkpoints",
    ".idea",
    ".vscode",
    ".venv",
    "venv",
    "node_modules",
    "site-packages",
    ".agents",
    ".github",
    ".tox",
];

/// The start of `path` up to its first part that is junk.
pub fn junk(path: &str) -> Option<&str> {
    let is_junk = |part: &str| {
        JUNK_NAMES.iter().any(|name| name.eq_ignore_ascii_case(part))
            || part.starts_with("._")
            || part.starts_with("~$")
    };
    let mut ends = path.match_indices('/').map(|(at, _)| at).chain([path.len()]);
    ends.find(|end| is_junk(crate::data::tree::file_name(&path[..*end]))).map(|end| &path[..end])
}

pub fn folder(dir: &Path, runs_dir: Option<&str>, skipped: &mut Vec<Skipped>) -> Result<Vec<Item>> {
    let (top, runs_dir, (left_out, reasons)) = (dir.to_owned(), runs_dir.map(String::from), mpsc::channel());
    let relative = move |path: &Path| path.strip_prefix(&top).unwrap_or(path).to_string_lossy().into_owned();
    let (mut walk, name_of) = (ignore::WalkBuilder::new(dir), relative.clone());
    walk.standard_filters(false).sort_by_file_name(Ord::cmp).filter_entry(move |entry| {
        let (path, is_a_folder) = (name_of(entry.path()), entry.file_type().is_some_and(|kind| kind.is_dir()));
        let holds_runs = || {
            std::fs::read_dir(entry.path())
                .into_iter()
                .flatten()
                .flatten()
                .any(|it| runs::is_an_id(&it.file_name().to_string_lossy()))
        };
        let reason = match () {
            () if runs_dir.as_ref() == Some(&path) || (is_a_folder && entry.depth() == 1 && holds_runs()) => {
                "it holds runs of harness"
            }
            () if runs_dir.as_deref() == Some("") && runs::is_ours(&path) => "it belongs to the runs of harness",
            () if junk(&path).is_some() || (is_a_folder && entry.path().join("pyvenv.cfg").exists()) => JUNK,
            () => return true,
        };
        let _ = left_out.send(Skipped::new(path, reason));
        false
    });
    let mut items = Vec::new();
    for entry in walk.build() {
        let entry = entry.map_err(|error| Failure::input(format!("cannot read the assignment: {error}")))?;
        let (path, found) = (relative(entry.path()), entry.path().symlink_metadata()?);
        let source = match found.file_type() {
            _ if entry.depth() == 0 => continue,
            // An empty folder stands for a student who handed in nothing.
            kind if kind.is_dir()
                && (entry.depth() > 2
                    || std::fs::read_dir(entry.path())?
                        .any(|it| it.is_ok_and(|it| junk(&it.file_name().to_string_lossy()).is_none()))) =>
            {
                continue;
            }
            kind if kind.is_dir() => {
                items.push(Item::empty_folder(&path));
                continue;
            }
            kind if kind.is_file() => Source::Disk(entry.into_path()),
            _ => Source::Refused("is a link or a special file"),
        };
        let is_executable = found.permissions().mode() & 0o100 != 0;
        items.push(Item { origin: path.clone(), path, size: found.len(), is_executable, source });
        ensure!(items.len() <= MOST_FILES, Failure::input("the assignment has more than 1,000,000 files"));
    }
    skipped.extend(reasons.try_iter());
    Ok(items)
}

impl Item {
    fn empty_folder(path: &str) -> Self {
        Self::text(&format!("{path}/"), path, String::new())
    }

    pub fn text(path: &str, origin: &str, text: String) -> Self {
        Self {
            path: path.into(),
            origin: origin.into(),
            size: text.len() as u64,
            is_executable: false,
            source: Source::Text(text),
        }
    }

    /// The first part of its path, and the rest if that is a folder.
    pub fn top(&self) -> (&str, Option<&str>) {
        self.path.split_once('/').map_or((&self.path, None), |(top, rest)| (top, Some(rest)))
    }

    pub fn below(mut self, folder: &str) -> Self {
        self.path = self.path[folder.len()..].trim_start_matches('/').into();
        self
    }
}

/// A name in an archive as a path, or why it is refused.
pub fn entry_path(name: &str, is_plain: bool) -> (String, Option<&'static str>) {
    let parts: Vec<_> = name.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).collect();
    let leaves = parts.contains(&"..") || name.starts_with(['/', '\\']) || name.contains('\0');
    let why =
        if leaves { Some("leads out of its archive") } else { (!is_plain).then_some("is a link or a special file") };
    (parts.join("/"), why)
}

/// The files of a zip, with `Zipped(number, _)` as their source.
pub fn entries<R: Read + Seek>(archive: &mut ZipArchive<R>, number: usize, origin: &str) -> Result<Vec<Item>, String> {
    let mut items = Vec::new();
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index).map_err(|error| error.to_string())?;
        let name = entry.name().map_err(|error| error.to_string())?;
        if !name.ends_with(['/', '\\']) {
            let (path, refused) = entry_path(&name, !entry.is_symlink());
            let source = refused.map_or(Source::Zipped(number, index), Source::Refused);
            let is_executable = entry.unix_mode().is_some_and(|mode| mode & 0o100 != 0);
            items.push(Item { origin: format!("{origin}/{path}"), path, size: entry.size(), is_executable, source });
        }
    }
    Ok(items)
}

#[derive(Default)]
pub struct Reader {
    archives: Vec<ZipArchive<BufReader<File>>>,
}

impl Reader {
    pub fn open_zip(&mut self, zip: &Item) -> Result<Vec<Item>, String> {
        let Source::Disk(path) = &zip.source else { return Err("it is no plain file".into()) };
        let file = File::open(path).map_err(|error| error.to_string())?;
        let mut archive = ZipArchive::new(BufReader::new(file)).map_err(|error| error.to_string())?;
        let items = entries(&mut archive, self.archives.len(), &zip.origin)?;
        self.archives.push(archive);
        Ok(items)
    }

    pub fn close_last(&mut self) {
        self.archives.pop();
    }

    pub fn open<'a>(&'a mut self, item: &'a Item) -> Result<Box<dyn Read + 'a>, String> {
        let unreadable = |error: &dyn std::fmt::Display| format!("{} cannot be read: {error}", item.path);
        Ok(match &item.source {
            Source::Disk(path) => Box::new(File::open(path).map_err(|error| unreadable(&error))?),
            Source::Zipped(archive, index) => {
                Box::new(self.archives[*archive].by_index(*index).map_err(|error| unreadable(&error))?)
            }
            Source::Text(text) => Box::new(text.as_bytes()),
            Source::Refused(why) => return Err(format!("{} {why}", item.path)),
        })
    }

    pub fn text(&mut self, item: &Item) -> Result<String, Failure> {
        let mut bytes = Vec::new();
        let read = self.open(item).map_err(Failure::input)?.take(MOST_TEXT_BYTES).read_to_end(&mut bytes);
        read.map_err(|error| Failure::input(format!("cannot read {}: {error}", item.origin)))?;
        Ok(decode(&bytes).into_owned())
    }
}
