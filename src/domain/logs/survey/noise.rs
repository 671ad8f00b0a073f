//! Messages that the user has called noise.

use std::cell::Cell;

use super::templates;
use crate::data::error::Failure;
use crate::data::finding::Claim;
use crate::data::{guidance, secrets};
use crate::domain::logs::part::FAULT;
use crate::domain::logs::read::record::Record;

const WORDS_OF_A_PATTERN: usize = 14;

pub struct Noise(Vec<Pattern>);

struct Pattern {
    given: String,
    template: String,
    was_met: Cell<bool>,
}

impl Noise {
    pub fn new(patterns: &[String]) -> Result<Self, Failure> {
        let read = |given: &String| {
            let template = templates::of(given).to_lowercase();
            let too_wide =
                |why| Failure::input(format!("{given:?} cannot be noise: apart from numbers, paths and hosts, {why}"));
            guidance::check_noise(&template).map_err(too_wide).map(|()| Pattern {
                given: given.clone(),
                template,
                was_met: false.into(),
            })
        };
        patterns.iter().map(read).collect::<Result<_, _>>().map(Self)
    }

    pub fn has(&self, template: &str) -> bool {
        let fits = |pattern: &&Pattern| {
            let template = template.to_lowercase();
            pattern
                .template
                .split('*')
                .try_fold(&*template, |rest, words| Some(rest.split_once(words.trim())?.1))
                .is_some()
        };
        self.0.iter().filter(fits).inspect(|pattern| pattern.was_met.set(true)).count() > 0
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter(|pattern| pattern.was_met.get()).map(|pattern| guidance::noise_note(&pattern.given))
    }
}

/// The template by which the survey knows a fault. A record goes by its first line, and a job's block by its telling one.
pub fn template(claim: &Claim) -> Option<String> {
    let first =
        claim.quote.lines().next().filter(|_| claim.place.end_line > claim.place.line && claim.detail.contains("UTC"));
    let message = first.map_or(claim.title.clone(), |line| Record::of(line.as_bytes()).message.to_string());
    (&*claim.rule == FAULT).then(|| templates::of(&message.replace(secrets::MASK, "*")))
}

/// Nothing for a stack trace under a heading, such as "Unhandled exception", that other faults would share.
pub fn pattern(claim: &Claim) -> Option<String> {
    let told = templates::of(&claim.title.replace(secrets::MASK, "*"));
    let template =
        template(claim).filter(|template| template.split(' ').zip(told.split(' ')).take(4).all(|(a, b)| a == b))?;
    let words: Vec<_> = template.split(' ').filter(|word| !word.contains('…')).take(WORDS_OF_A_PATTERN).collect();
    Some(words.join(" ").trim_matches(['*', ' ']).to_owned()).filter(|pattern| guidance::check_noise(pattern).is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_words_in_order_and_any_value() {
        let noise = Noise::new(&["Retry 3 of * failed".into()]).unwrap();
        assert!(Noise::new(&["db.example.com /var/log/app".into()]).is_err());
        let has = |message| noise.has(&templates::of(message));
        assert!(
            has("worker: retry 12 of the upload failed again") && !has("failed: retry 3 of 4") && !has("disk failed")
        );
    }
}
