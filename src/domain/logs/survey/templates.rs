//! Groups messages that one statement of a program wrote.

use std::collections::hash_map::Entry;
use std::sync::LazyLock;

use foldhash::{HashMap, HashMapExt};
use regex::Regex;

use crate::domain::logs::read::lines::messages;
use crate::domain::logs::read::record::Record;
use crate::domain::logs::read::sign::Sign;

const ANY: &str = "*";
const MOST_WORDS: usize = 60;

/// A message with `*` for whatever is plainly a value.
pub fn of(message: &str) -> String {
    static VALUE: LazyLock<Regex> = LazyLock::new(|| {
        let name = r"[A-Za-z0-9_$@#%+~-]";
        let patterns = [
            r"\b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? +)?(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec) +[0-9]+"
                .into(),
            r#"(?:[a-z]+:/|[A-Z]:|\B)[/\\][^ ,;"')\]]+"#.into(),
            r"\b[a-z0-9_-]+(?:\.[a-z0-9_-]+)+(?:\.[a-z0-9_-]+\b|:[0-9]+)|\b[a-z_-]+\.(?:exe|com|net|org|io|log|txt)\b"
                .into(),
            format!(r"(?:{name}+[./])*{name}*[0-9]{name}*(?:[./]{name}+)*(?: (?:[KMGT]i?B|B|bytes|ms|sec)\b)?"),
            r"\b(?:[a-f]{2}:)+[a-f]{2}\b|\b[a-f]{8,}\b|\bnull\b".into(),
        ];
        Regex::new(&patterns.join("|").replace(r"\b", r"(?-u:\b)").replace(r"\B", r"(?-u:\B)")).unwrap()
    });
    static RUN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"<?\*(?:[ ,:<-]*\*| \(\*?\))*").unwrap());
    let masked = VALUE.replace_all(&message[..message.floor_char_boundary(1000)], ANY);
    RUN.replace_all(&masked, ANY).split_whitespace().take(MOST_WORDS).collect::<Vec<_>>().join(" ")
}

/// For each of `templates`, the index of the first in its group. Templates of different kinds stay apart.
pub fn group<Kind: Copy + Eq + std::hash::Hash>(templates: &[(&str, Kind)]) -> Vec<usize> {
    let mut words: Vec<Vec<&str>> = templates
        .iter()
        .map(|(text, _)| text.split_inclusive([' ', '=', '(', ',']).map(str::trim_end).collect())
        .collect();
    let longest = words.iter().map(Vec::len).max().unwrap_or(0).min(MOST_WORDS);
    for position in (0..2).flat_map(|_| 0..longest) {
        let mut alike = HashMap::<_, Vec<usize>>::new();
        for (index, own) in words.iter().enumerate().filter(|(_, own)| own.len() > position) {
            alike.entry((templates[index].1, &own[..position], &own[position + 1..])).or_default().push(index);
        }
        let varying: Vec<_> =
            alike.into_values().filter(|members| varies(members, &words, position)).flatten().collect();
        varying.into_iter().for_each(|index| words[index][position] = ANY);
    }
    let mut firsts = HashMap::new();
    let first = |(index, own)| match firsts.entry((templates.get(index).map(|(_, kind): &(_, Kind)| *kind), own)) {
        Entry::Occupied(first) => *first.get(),
        Entry::Vacant(none) => *none.insert(index),
    };
    words.iter().enumerate().map(first).collect()
}

/// For each message of `text`, the index of the first in its group.
pub fn of_lines(text: &[u8]) -> Vec<usize> {
    let records = messages(text, 1).map(|(_, line)| Record::of(line));
    let all: Vec<_> = records.map(|record| (of(&record.message), Sign::of(&record))).collect();
    group(&Vec::from_iter(all.iter().map(|(template, sign)| (&**template, *sign))))
}

/// Whether templates that differ only at `position` have a value there, and not different words of the program's.
fn varies(members: &[usize], words: &[Vec<&str>], position: usize) -> bool {
    let mut values: Vec<_> = members.iter().map(|&index| words[index][position]).collect();
    values.sort_unstable();
    values.dedup();
    let own = &words[members[0]];
    let others =
        own.iter().enumerate().filter(|(at, word)| *at != position && word.contains(char::is_alphabetic)).count();
    let is_assigned = position > 0 && (own[position - 1].ends_with('=') || own[position - 1] == "user");
    let is_no_word = |value: &&str| {
        value.trim_matches(|c: char| c != '*' && c.is_ascii_punctuation()).contains(|c: char| !c.is_alphabetic())
    };
    let wanted = match () {
        _ if is_assigned || values.iter().any(|value| value.starts_with(ANY)) => 2,
        _ if values.iter().all(is_no_word) => 3,
        _ if position == 0 || values.iter().all(|value| !value.starts_with(char::is_lowercase)) => 6,
        _ => 4,
    };
    others >= 2 && values.len() >= wanted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_join_a_template_and_outcomes_do_not() {
        let messages = [
            "session opened for user ann from 10.0.0.1:22",
            "session opened for user bo from gate.example.org:2222",
            "session opened for user cy from 10.0.0.9:22",
            "session opened for user root from 10.0.0.9:22",
            "session closed for user ann from 10.0.0.1:22",
            "wrote /var/a.txt in 3 ms, mode=fast",
            "wrote /srv/b/c in 41 ms, mode=safe",
        ];
        let templates = messages.map(of);
        assert_eq!(group(&templates.each_ref().map(|text| (&**text, ()))), [0, 0, 0, 0, 4, 5, 5]);
    }
}
