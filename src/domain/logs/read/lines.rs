//! Cuts a log's text into messages, and gives each a signature that its numbers do not change.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::hint::select_unpredictable;
use std::sync::LazyLock;

use regex::bytes::Regex;

/// A longer line is read in parts of this size.
pub const LONGEST: usize = 60_000;

/// The messages of `text` with their line numbers. Lines end at `\n`; a lone `\r` starts another message on the same line.
pub fn messages(text: &[u8], first_line: u32) -> impl Iterator<Item = (u32, &[u8])> {
    let (mut rest, mut line) = (text, first_line);
    std::iter::from_fn(move || {
        let near = rest.get(..rest.len().min(LONGEST)).filter(|near| !near.is_empty())?;
        let (length, ending) = match memchr::memchr2(b'\n', b'\r', near) {
            Some(end) => (end, if rest[end..].starts_with(b"\r\n") { 2 } else { 1 }),
            None if near.len() == rest.len() => (near.len(), 0),
            None => (memchr::memrchr(b' ', near).filter(|at| *at > LONGEST / 2).unwrap_or(LONGEST), 0),
        };
        let (taken, number);
        ((taken, rest), number) = (rest.split_at(length + ending), line);
        line = line.saturating_add(u32::from(taken.ends_with(b"\n")));
        Some((number, &taken[..length]))
    })
}

/// Without a terminal's colours and cursor moves, or the zeros that a crash leaves.
pub fn plain(message: &[u8]) -> Cow<'_, [u8]> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(?-u)\x00+|\x1b\[8mha:[^\x1b]*|\x1b(\[[0-?]*[ -/]*[@-~]|[\]_][^\x07\x1b]*(\x07|\x1b\\)|[()][0-B]|[0-~])?",
        )
        .unwrap()
    });
    if memchr::memchr2(0x1b, 0, message).is_some() { ESCAPE.replace_all(message, &b""[..]) } else { message.into() }
}

const DIGIT: u8 = 1;
const WORDLY: u8 = 2;
const HEX: u8 = 4;

static CLASSES: [u8; 256] = {
    let (mut classes, mut byte) = ([0; 256], 0);
    while byte < 256 {
        classes[byte] = match byte as u8 {
            b'0'..=b'9' => DIGIT,
            b'a'..=b'f' => HEX,
            b'A'..=b'Z' | b'g'..=b'z' | 0x80.. => WORDLY,
            _ => 0,
        };
        byte += 1;
    }
    classes
};

pub struct Signer(Box<[u8; 1 << 16]>);

impl Default for Signer {
    fn default() -> Self {
        Self(Box::new([0; 1 << 16]))
    }
}

impl Signer {
    /// The hash of a message without its numbers and ids. Every byte of the input passes here, so it has no branch.
    pub fn sign(&mut self, message: &[u8]) -> u64 {
        let (mut end, mut word, mut seen) = (0usize, 0usize, 0u8);
        let is_kept = |seen: u8| seen & (DIGIT | WORDLY) == WORDLY;
        for &byte in message {
            let class = CLASSES[usize::from(byte)];
            let settled = select_unpredictable(is_kept(seen), end, word);
            end = select_unpredictable(class == 0, settled, end);
            self.0[end & 0xffff] = byte;
            end += 1;
            word = select_unpredictable(class == 0, end, word);
            seen = select_unpredictable(class == 0, 0, seen | class);
        }
        // Kubernetes' own logs join their level to the date: E0104.
        let level = message.first().filter(|byte| byte.is_ascii_uppercase());
        foldhash::fast::FixedState::default().hash_one((level, &self.0[..if is_kept(seen) { end } else { word }]))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_signature_ignores_numbers_and_ids_only() {
        let sign = |text: &str| Signer::default().sign(text.as_bytes());
        assert_eq!(sign("job 7 of req-9f2c-abcd took 12ms"), sign("job 1234 of req-cafe-01bd took 3s"));
        assert_ne!(sign("job 7 done"), sign("job 7 failed"));
        assert_ne!(sign("I0104 sync"), sign("E0104 sync"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_text_is_lost_and_lines_are_counted_by_newlines(parts in prop::collection::vec("[a \r\n]{0,6}", 0..9), stretch in 0..3usize) {
            let text = parts.join(&"x".repeat(stretch * LONGEST / 2));
            let mut lines = vec![Vec::<u8>::new(); text.split('\n').count()];
            for (line, message) in messages(text.as_bytes(), 1) {
                prop_assert!(message.len() <= LONGEST);
                lines[line as usize - 1].extend(message);
            }
            prop_assert!(lines.iter().zip(text.split('\n')).all(|(got, line)| *got == line.replace('\r', "").as_bytes()));
        }
    }
}
