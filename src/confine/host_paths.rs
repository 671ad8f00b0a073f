//! Folders of the host that a sandbox shows under their own names. Those are kept out of a run.

use std::borrow::Cow;

use regex::bytes::{Captures, Regex};

pub struct HostPaths {
    paths: Vec<String>,
    pattern: Option<Regex>,
}

fn alias(index: usize) -> String {
    format!("/host-{}", index + 1)
}

impl HostPaths {
    pub fn new(mut paths: Vec<String>) -> Self {
        paths.sort_by_key(|path| std::cmp::Reverse(path.len()));
        let any: Vec<_> = paths.iter().map(|path| regex::escape(path)).collect();
        // Not the tail of a longer path. In JSON, a line break before one ends in a letter.
        let pattern = format!(r"(?-u:(^|[^\w.-]|\\[nt]))({})(?-u:\b)", any.join("|"));
        Self { pattern: (!paths.is_empty()).then(|| Regex::new(&pattern).expect("the paths are escaped")), paths }
    }

    pub fn mask<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let masked = |found: &Captures<'_>| {
            let index = self.paths.iter().position(|path| path.as_bytes() == &found[2]).unwrap_or(0);
            [&found[1], alias(index).as_bytes()].concat()
        };
        self.pattern.as_ref().map_or(bytes.into(), |pattern| pattern.replace_all(bytes, masked))
    }

    /// For what a process said and is to hear again, such as the id of a test.
    pub fn unmask(&self, text: String) -> String {
        self.paths.iter().enumerate().rev().fold(text, |text, (index, path)| text.replace(&alias(index), path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_are_masked_and_they_come_back() {
        let paths = HostPaths::new(vec!["/app".into(), "/app/venv".into()]);
        let said = r"tests/app/x.py[/app/venv/bin/python]\n/app/lib /apple";
        let masked = String::from_utf8(paths.mask(said.as_bytes()).into()).unwrap();
        assert_eq!(masked, r"tests/app/x.py[/host-1/bin/python]\n/host-2/lib /apple");
        assert_eq!(paths.unmask(masked), said);
    }
}
