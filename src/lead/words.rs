//! What code can tell about a model's prose.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

const EMPTY_WORDS: &str = "about after all also and any are because been before but can could does each for from had has have \
    how into its may might more must not now one only other our out over same should since some such than that the their them then \
    there these they this those too two under use used uses very was were what when where which while who will with would you";

/// A sentence cannot end on one of these.
const DANGLING: &str = "a an and as because but if nor or since than the which whether while whose";

/// The beginnings of the words that carry meaning, with names taken apart.
pub fn stems(text: &str) -> HashSet<String> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\p{Lu}?\p{Ll}+|\p{Lu}+").unwrap());
    let words = WORD.find_iter(text).map(|word| word.as_str().to_lowercase());
    let telling = words.filter(|word| word.len() > 2 && !EMPTY_WORDS.split(' ').any(|empty| empty == word));
    telling.map(|word| word.trim_end_matches('s').chars().take(4).collect()).collect()
}

/// Words that can only be a program's names, or a file's.
pub fn names(text: &str) -> Vec<&str> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)\b[A-Za-z_]\w+(?:\.[A-Za-z_]\w+)+|\b[A-Za-z]*_\w+|\b[a-z]{2,}[A-Z]\w*|\b[A-Za-z_]\w+\(\)|`[A-Za-z_]\w+`").unwrap()
    });
    NAME.find_iter(text).map(|name| name.as_str().trim_matches(['`', '(', ')'])).collect()
}

pub fn numbers(text: &str) -> Vec<&str> {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?-u)(\$)?\b\d+([.,]\d+)*\b( ?%)?").unwrap());
    // An amount that is written out has usually been worked out from the evidence, not copied.
    NUMBER
        .find_iter(text)
        .map(|number| number.as_str())
        .filter(|number| number.bytes().all(|byte| byte.is_ascii_digit()))
        .collect()
}

/// The words and numbers of some evidence.
pub struct Vocabulary<'a> {
    words: HashSet<&'a str>,
    numbers: HashSet<&'a str>,
}

impl<'a> Vocabulary<'a> {
    pub fn of(texts: &[&'a str]) -> Self {
        let split = |apart: fn(char) -> bool| texts.iter().flat_map(|text| text.split(apart)).collect();
        Self { words: split(|c| !c.is_alphanumeric() && c != '_'), numbers: split(|c| !c.is_ascii_digit()) }
    }

    /// A dotted name may join parts that stand apart in the evidence.
    pub fn has_name(&self, name: &str) -> bool {
        name.split('.').all(|part| self.words.contains(part))
    }

    pub fn has_number(&self, number: &str) -> bool {
        self.numbers.contains(number)
    }
}

pub fn sentences(text: &str) -> Vec<&str> {
    static END: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[.!?](\s+|$)").unwrap());
    END.split(text).map(str::trim).filter(|sentence| !sentence.is_empty()).collect()
}

/// Whether it breaks off. A full stop is not required.
pub fn is_cut_short(text: &str) -> bool {
    let text = text.trim_end();
    let last = text.rsplit(' ').next().unwrap_or_default();
    let is_open = text.rfind('(').is_some_and(|at| !text[at..].contains([')', '\'', '"', '`', ']']))
        || text.matches('`').count() % 2 == 1;
    is_open
        || text.ends_with([',', ':', ';', '…'])
        || text.ends_with("...")
        || (last.len() > 1 && DANGLING.split(' ').any(|word| word == last))
}

/// Whether most of `text` stands word for word in `source`.
pub fn restates(text: &str, source: &str) -> bool {
    let words = |text: &str| -> Vec<String> {
        text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
    };
    let (text, source) = (words(text), words(source));
    let span = text.len().clamp(3, 5);
    let known: HashSet<_> = source.windows(span).collect();
    let copied = text.windows(span).filter(|run| known.contains(run)).count();
    copied > 0 && copied * 3 >= text.windows(span).count() * 2
}
