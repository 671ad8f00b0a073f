//! Names of runs, slices and mounts.

use std::borrow::Borrow;
use std::collections::HashSet;
use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

use super::hash::Sha;

/// A name that is safe as one component of a path, and as a word in a command or a terminal.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

impl Name {
    /// For names that the program makes up itself.
    pub fn new(name: impl Into<String>) -> Self {
        Self::try_from(name.into()).expect("the program's own names are valid")
    }

    /// For a name from an input. It is the same from run to run, and distinct also where file names ignore case.
    pub fn unique(wanted: &str, taken: &mut HashSet<String>) -> Self {
        let own = Self::try_from(wanted.to_owned())
            .ok()
            .filter(|_| wanted.len() <= 60 && taken.insert(wanted.to_lowercase()));
        own.unwrap_or_else(|| {
            let plain: String = wanted.chars().filter(char::is_ascii_alphanumeric).take(40).collect();
            let mut hash = Sha::of(wanted);
            loop {
                let name = format!("{plain}{}{}", if plain.is_empty() { "" } else { "-" }, &hash.short()[..8]);
                if taken.insert(name.to_lowercase()) {
                    return Self::new(name);
                }
                hash = Sha::of(hash.to_string());
            }
        })
    }
}

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let valid = name.len() <= 200
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        if valid { Ok(Self(name)) } else { Err(format!("{name:?} is not a valid name")) }
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_from_an_input_never_clash() {
        let mut taken = HashSet::new();
        let names = ["a", "A", "a", "a b", "a b", ""].map(|name| Name::unique(name, &mut taken).to_lowercase());
        assert_eq!(HashSet::from(names).len(), 6);
    }

    #[test]
    fn a_name_cannot_leave_its_folder() {
        for bad in ["", "..", "a/b", "/a", ".hidden", "-flag", "a b", "a\u{1b}"] {
            assert!(Name::try_from(bad.to_owned()).is_err(), "{bad:?}");
        }
        assert_eq!(&*Name::new("review-1"), "review-1");
    }
}
