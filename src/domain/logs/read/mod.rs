//! What one line of a log says.

pub mod clock;
pub mod lines;
pub mod memo;
pub mod record;
pub mod role;
pub mod sign;
pub mod stamp;

/// A pattern on bytes. It may go on over several lines of source.
pub fn pattern(text: &str) -> regex::bytes::Regex {
    regex::bytes::Regex::new(&format!("(?-u){}", text.replace("\n        ", ""))).expect("the pattern is valid")
}
