//! Whether the words of a model's claim rest on its evidence. A true quote does not show that.

use std::ops::Range;

use super::words::{self, Vocabulary};
use crate::data::finding::Claim;
use crate::data::text::{clip, one_line};
use crate::domain::Excerpt;

/// A reply that runs into its length limit is ended in mid-sentence.
const LONG_TITLE_CHARS: usize = 190;

/// A fix may name these although the code does not.
const COMMON: &str = "abs all any bool ceil dict enumerate float floor int isinstance len list max min range reversed round \
    set sorted str sum tuple zip None True False null true false";

/// What the model was given.
#[derive(Default)]
pub struct Briefing {
    pub instructions: String,
    pub evidence: String,
}

pub fn problems(claim: &Claim, file: &Excerpt, briefing: &Briefing) -> Vec<String> {
    let Some(Range { start, end }) = file.cited(&claim.place) else { return Vec::new() };
    let (lines, reach) = (&file.lines, Excerpt::LINES_AROUND as usize);
    let cited = lines[start..end].join("\n");
    let around = lines[start.saturating_sub(reach)..lines.len().min(end + reach / 3)].join("\n");
    let (known, near) = (
        Vocabulary::of(&[&briefing.evidence, &around, &claim.place.file]),
        Vocabulary::of(&[&around, &claim.place.file]),
    );
    let mut problems = Vec::new();

    // An example has values of its own making, and a fix may name what is missing from the code.
    let stated: String = claim
        .title
        .split(['\'', '"'])
        .step_by(if claim.title.matches(['\'', '"']).count().is_multiple_of(2) { 2 } else { 1 })
        .collect();
    let stated = ["should ", "instead of ", "rather than ", "without "]
        .iter()
        .fold(&*stated, |text, word| text.split(word).next().unwrap_or(text));
    let is_called = |name: &&str| claim.detail.contains(&format!("{name}(")) && !name.contains('.');
    let names: Vec<_> =
        words::names(stated).into_iter().chain(words::names(&claim.detail).into_iter().filter(is_called)).collect();
    let numbers = words::numbers(stated).into_iter().filter(|number| !["0", "1", "2"].contains(number));
    let invented = names
        .iter()
        .copied()
        .filter(|name| !known.has_name(name) && !COMMON.split(' ').any(|common| common == *name))
        .chain(numbers.filter(|number| !known.has_number(number)));
    problems.extend(invented.take(3).map(|word| format!("`{}` is nowhere in the evidence", clip(word, 60))));

    if [&claim.title, &claim.detail].iter().any(|text| words::restates(text, &briefing.instructions)) {
        problems.push("it restates the prompt".into());
    }
    if one_line(&cited).contains(one_line(&claim.title).trim_end_matches('.')) {
        problems.push("it only repeats the cited line".into());
    }
    let ran_out = claim.title.chars().count() >= LONG_TITLE_CHARS && !claim.title.trim_end().ends_with(['.', '!']);
    if ran_out || words::is_cut_short(&claim.title) {
        problems.push("its sentence is cut short".into());
    }

    let said = format!("{} {}", claim.title, claim.detail);
    let real: Vec<_> = words::names(&said).into_iter().filter(|name| known.has_name(name)).collect();
    let is_about_elsewhere = !real.is_empty() && !real.iter().any(|name| near.has_name(name));
    let shares_nothing = real.is_empty() && words::stems(&said).is_disjoint(&words::stems(&around));
    if is_about_elsewhere || shares_nothing || !cited.contains(char::is_alphanumeric) {
        problems.push(
            "nothing that it speaks of is at the cited line; cite the faulty line, and name what is on it".into(),
        );
    }
    problems
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::finding::{Place, Severity};

    fn check(line: u32, title: &str, detail: &str) -> String {
        let source = format!(
            "def due_date(day):\n    return day + 30\n{}def late_fee(total, weeks):\n\n    return max(total * weeks, FEE_CAP)",
            "\n".repeat(20)
        );
        let file = Excerpt { first: 1, lines: source.lines().map(String::from).collect(), is_whole: true };
        let briefing =
            Briefing { instructions: "- \"problem\": what is wrong, in one short sentence".into(), evidence: source };
        let claim = Claim {
            detail: detail.into(),
            ..Claim::new("bug", Place::new("head", "terms.py", line, line), Severity::High, title)
        };
        problems(&claim, &file, &briefing).join("; ")
    }

    #[test]
    fn sound_claims_pass_however_they_are_worded() {
        for (title, detail) in [
            ("The cap is applied as a minimum", "A day late on $1 costs $50."),
            ("late_fee never returns less than FEE_CAP, even for 0 weeks.", "late_fee(100, 1) gives 5000, not 100"),
            ("Wrong function: it should call min_fee() or math.fmin", "late_fee(1, 1) raises no ValueError"),
            ("`max` is used where 'min_of' was meant in terms.py", ""),
            ("late_fee calls max() where `min` is needed to cap the fee", ""),
            ("late_fee charges $50.00, or 5,000 cents, above the limit that it is meant to be held to", ""),
        ] {
            assert_eq!(check(25, title, detail), "", "{title}");
        }
    }

    #[test]
    fn each_kind_of_empty_claim_is_named() {
        for (line, title, detail, problem) in [
            (25, "late_fee calls round_up on the total", "", "`round_up` is nowhere"),
            (25, "The fee is wrong", "compute_fee(3) gives 4", "`compute_fee` is nowhere"),
            (25, "The fee is capped at 750", "", "`750` is nowhere"),
            (25, "What is wrong, in one short sentence", "the fee", "restates the prompt"),
            (25, "max(total * weeks, FEE_CAP)", "", "only repeats"),
            (25, "The fee is wrong because the", "", "cut short"),
            (25, "The fee is too high (when weeks", "", "cut short"),
            (25, "due_date skips weekends", "", "nothing that it speaks of"),
            (25, "There is a possible SQL injection.", "", "nothing that it speaks of"),
            (24, "The fee is too high.", "", "nothing that it speaks of"),
        ] {
            let found = check(line, title, detail);
            assert!(found.contains(problem), "{title}: {found}");
        }
    }
}
