//! Which `harness.toml` a fix goes to, and what would become of it.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::desk::Desk;
use super::edit;
use super::fix::Fix;
use super::pattern::{Applied, Pattern, Proposal};
use crate::data::error::Failure;
use crate::data::hash::Sha;
use crate::data::settings::{self, Settings};
use crate::data::text::decode;
use crate::data::{guidance, secrets};
use crate::store::private;

/// A file as it is and as it would be. Nothing stands for no file.
pub struct Edit {
    pub path: PathBuf,
    mode: u32,
    pub now: Option<Vec<u8>>,
    /// Without the fix that is applied now.
    pub bare: Option<Vec<u8>>,
    pub then: Option<Vec<u8>>,
}

impl Edit {
    pub fn diff(&self) -> String {
        let [now, then] = [&self.now, &self.then]
            .map(|bytes| secrets::mask(&decode(bytes.as_deref().unwrap_or_default())).replace("\r\n", "\n"));
        let patch = diffy::DiffOptions::new().set_context_len(2).create_patch(&now, &then).to_string();
        patch.split_inclusive('\n').skip(2).collect()
    }

    pub(super) fn write(&self, bytes: Option<&[u8]>) -> Result<()> {
        let written = match bytes {
            _ if fs::read(&self.path).ok().as_deref() == bytes => Ok(()),
            Some(bytes) => fs::create_dir_all(self.path.with_file_name(""))
                .and_then(|()| private::commit(&self.path, bytes, self.mode)),
            None => fs::remove_file(&self.path),
        };
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }
}

/// Of a run's `sources`, the strongest that has the setting, since a fix in a weaker one would change nothing.
pub fn governing<'a>(sources: &'a [PathBuf], keys: &[&str]) -> Option<&'a PathBuf> {
    sources.iter().find(|path| sets(path, keys)).or(sources.last())
}

fn sets(path: &Path, keys: &[&str]) -> bool {
    fs::read(path).is_ok_and(|bytes| edit::sets(&bytes, keys))
}

impl Desk {
    pub(super) fn seal(&self, before: Option<&str>, written: Option<&[u8]>) -> Sha {
        self.identity.seal(&Sha::of(written.unwrap_or_default()), format!("{before:?}").as_bytes())
    }

    /// Takes the applied fix out, if there is one, and puts the proposed one in.
    pub fn edit(&self, pattern: &Pattern, proposal: &Proposal) -> Result<Edit> {
        let path = self.folder().parent().join(&proposal.file);
        let is_plain = path.ends_with(settings::FILE) && !path.is_symlink();
        // A branch that is checked out could point it at any file.
        ensure!(
            is_plain,
            Failure::input(format!("{} is not a plain {}, so no fix is written to it", path.display(), settings::FILE))
        );
        let now = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            read => Some(read.with_context(|| format!("cannot read {}", path.display()))?),
        };
        let bare = match &pattern.applied {
            None => now.clone(),
            Some(applied) => {
                let before = applied.before.as_ref().map(|text| BASE64_STANDARD.decode(text)).transpose()?;
                match &now {
                    _ if applied.seal == self.seal(applied.before.as_deref(), now.as_deref()) => before,
                    Some(now) => Some(edit::undo(now, &applied.fix, &before.unwrap_or_default(), &self.weaker(&path))?),
                    None => None,
                }
            }
        };
        let with = |fix: &Fix| {
            fix.check()?;
            let bytes = bare.as_deref().unwrap_or_default();
            let own = edit::settings(&decode(bytes))?;
            // A run's limit may have come from a flag, and a fix must not lower that of the files.
            let is_inherited =
                matches!(fix, Fix::Limit { .. }) && pattern.applied.is_none() && fix.holds(&self.settings);
            let is_there = if edit::sets(bytes, &fix.setting().0) { fix.holds(&own) } else { is_inherited };
            ensure!(
                !is_there,
                Failure::input("the settings already do that, so the runs had older ones, or a flag")
                    .hint("dismiss the pattern, or propose more")
            );
            self.check_budget(fix, &own, pattern.applied.as_ref())?;
            edit::apply(bytes, fix, &self.weaker(&path))
        };
        let then = proposal.fix.as_ref().map(with).transpose()?.or(bare.clone());
        Ok(Edit { mode: path.metadata().map_or(0o644, |file| file.permissions().mode()), path, now, bare, then })
    }

    /// Whether a run with these `sources` takes the fix's setting from `file`. Those of an old run may be lost.
    pub(super) fn reaches(&self, file: &Path, fix: &Fix, sources: &[PathBuf]) -> bool {
        let (folder, users) = (self.folder(), self.users.iter().map(|(path, _)| path));
        let is_it = |path: &Path| folder.relative(path) == file;
        let first = sources.iter().chain(users).find(|path| is_it(path) || sets(path, &fix.setting().0));
        sources.is_empty() || first.is_some_and(|path| is_it(path))
    }

    /// What the files below this one say.
    fn weaker(&self, path: &Path) -> Settings {
        match &self.users {
            Some((own, _)) if own == path => Settings::default(),
            Some((_, settings)) if path == self.usual_file => settings.clone(),
            _ if path == self.usual_file => Settings::default(),
            _ => self.settings.clone(),
        }
    }

    fn check_budget(&self, fix: &Fix, own: &Settings, replaced: Option<&Applied>) -> Result<()> {
        let Fix::Lesson { domain, name, .. } = fix else { return Ok(()) };
        let mut lessons: guidance::Lessons = [&self.settings, own]
            .iter()
            .filter_map(|settings| settings.lessons.of(domain).cloned())
            .flatten()
            .collect();
        lessons.retain(|known, _| {
            **known != **name && replaced.is_none_or(|old| old.fix.setting().0 != ["lessons", domain, known])
        });
        let (total, most) = (
            lessons.values().map(|text| guidance::tokens(text)).sum::<u64>() + fix.tokens(),
            self.settings.friction.lesson_tokens,
        );
        let over = Failure::input(format!(
            "the lessons for {domain} would take {total} tokens, and friction.lesson_tokens allows {most}"
        ));
        ensure!(total <= most, over.hint("`harness friction sunset` finds lessons that can go"));
        Ok(())
    }
}
