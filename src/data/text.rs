//! The one decoded view of a file, to which line numbers and quotes refer.

use std::borrow::Cow;

pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Git's rule: a NUL near the start.
pub fn is_binary(bytes: &[u8]) -> bool {
    bytes[..bytes.len().min(8000)].contains(&0)
}

/// Lines with their endings, so that joining them gives the same bytes.
pub fn byte_lines(bytes: &[u8]) -> Vec<&[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n').collect()
}

/// The start of `text`, marked with an ellipsis where there was more.
pub fn clip(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// The end of `text`, marked with an ellipsis where there was more.
pub fn tail(text: &str, chars: usize) -> String {
    match text.char_indices().nth_back(chars) {
        Some((start, skipped)) => format!("…{}", &text[start + skipped.len_utf8()..]),
        None => text.to_owned(),
    }
}

pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// For checking a quote. Models do not copy white space faithfully, and prompts add breaks to template markers.
pub fn squeeze(text: &str) -> String {
    text.chars().filter(|&c| !c.is_whitespace() && c != super::escape::MARKER_BREAK).collect()
}

/// "1 test", "2 tests".
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// "12,345".
pub fn thousands(n: u64) -> String {
    if n < 1000 { n.to_string() } else { format!("{},{:03}", thousands(n / 1000), n % 1000) }
}

/// "a, b, c and 4 more".
pub fn some_of<T: AsRef<str>>(items: &[T], most: usize) -> String {
    let shown: Vec<&str> = items.iter().take(most).map(AsRef::as_ref).collect();
    match items.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_are_marked_and_fall_between_characters() {
        assert_eq!(clip("äöü", 3), "äöü");
        assert_eq!(clip("äöü", 2), "äö…");
        assert_eq!(tail("äöü", 3), "äöü");
        assert_eq!(tail("äöü", 2), "…öü");
    }
}
