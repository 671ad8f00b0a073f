//! Holds one answer against what is known of its case.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use super::answer::{Answer, Cited};
use super::share::Share;
use super::suite::Case;
use crate::data::error::Failure;
use crate::data::finding::{Basis, Severity};
use crate::data::grade::{Counts, Grade, Mark, rounded};
use crate::data::text::{clip, one_line, some_of};
use crate::domain::{Subject, Whole};
use crate::report::grades::book::{Book, letters, number};

/// Gradebooks round, so points that differ by this share of the maximum are the same.
const ROUNDING: f64 = 0.005;
/// A larger file is not read to check the places in it.
const MOST_CHECKED_BYTES: u64 = 4 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    Precision,
    Recall,
    CausePrecision,
    CauseRecall,
    CleanCasesPassed,
    CasesForReview,
    GradesForReview,
    GradeAgreement,
    GradesTooHigh,
    GradeError,
    CriteriaForReview,
    CriterionAgreement,
    JudgedAgreement,
    CasesUnanswered,
}

impl Measure {
    pub fn title(self) -> &'static str {
        match self {
            Self::Precision => "Findings: precision",
            Self::Recall => "Findings: recall",
            Self::CausePrecision => "Root causes: precision",
            Self::CauseRecall => "Root causes: recall",
            Self::CleanCasesPassed => "Clean cases passed",
            Self::CasesForReview => "Cases sent to review",
            Self::GradesForReview => "Grades sent to review",
            Self::GradeAgreement => "Settled grades: agreement",
            Self::GradesTooHigh => "Settled grades: too high",
            Self::GradeError => "Settled grades: mean error",
            Self::CriteriaForReview => "Criteria sent to review",
            Self::CriterionAgreement => "Settled criteria: agreement",
            Self::JudgedAgreement => "Those that a model judged",
            Self::CasesUnanswered => "Cases with no whole answer",
        }
    }
}

#[derive(Default)]
pub struct Score {
    pub shares: BTreeMap<Measure, Share>,
    pub mistakes: Vec<String>,
    /// What could not be scored.
    pub notes: Vec<String>,
}

/// A misspelt place must not pass for a fault that was missed.
pub fn check(case: &Case, whole: &Whole) -> Result<()> {
    let (named, mut files) = (HashSet::<_>::from_iter(case.labels().flat_map(|label| label.files())), BTreeSet::new());
    let absent =
        |place: &str| Failure::input(format!("the case {} names {place}, which is not in its input", case.name));
    for document in &whole.documents {
        let (Subject::File(file) | Subject::Unlisted(file)) = &document.subject else { continue };
        files.insert(&**file);
        if named.contains(&**file) && matches!(document.subject, Subject::File(_)) && document.size < MOST_CHECKED_BYTES
        {
            let text = (document.text)()?;
            case.labels()
                .find_map(|label| label.impossible_in(file, &text))
                .map_or(Ok(()), |place| Err(absent(place)))?;
        }
    }
    if let Some(file) = named.into_iter().filter(|file| !files.contains(file)).min() {
        bail!(absent(file).hint(format!("it has {}", some_of(&Vec::from_iter(files), 8))));
    }
    let is_a_class = whole.documents.iter().any(|document| matches!(document.subject, Subject::Work(_)));
    let mismatch =
        if is_a_class { "is an assignment, and has no `grades`" } else { "has grades, but is no assignment" };
    ensure!(is_a_class == case.book.is_some(), Failure::input(format!("the case {} {mismatch}", case.name)));
    Ok(())
}

impl Score {
    pub fn of(case: &Case, answer: &Answer, least: Severity) -> Result<Self> {
        let mut score = Self::default();
        score.count(Measure::CasesUnanswered, answer.failure.is_some());
        score
            .mistakes
            .extend(answer.failure.as_ref().map(|why| format!("no whole answer: {}", clip(&one_line(why), 200))));
        match &case.book {
            Some(book) => score.grades(case, book, &answer.grades)?,
            None => score.findings(case, answer, least),
        }
        Ok(score)
    }

    fn add(&mut self, measure: Measure, part: f64) {
        let share = self.shares.entry(measure).or_default();
        (share.sum, share.of) = (share.sum + part, share.of + 1);
    }

    fn count(&mut self, measure: Measure, holds: bool) -> bool {
        self.add(measure, holds.into());
        holds
    }

    fn findings(&mut self, case: &Case, answer: &Answer, least: Severity) {
        let alarms: Vec<_> = answer.findings.iter().filter(|cited| cited.severity >= least).collect();
        let place = |cited: &Cited| format!("{}:{} ({})", cited.file, cited.line, clip(&one_line(&cited.title), 70));
        self.count(Measure::CasesForReview, answer.needs_review);
        if let Some(cause) = &case.cause {
            let is_right = alarms.first().map(|first| self.count(Measure::CausePrecision, cause.fits(first)));
            if !self.count(Measure::CauseRecall, is_right == Some(true)) && answer.failure.is_none() {
                let blamed = alarms.first().map_or("nothing".into(), |first| place(first));
                self.mistakes.push(format!("blames {blamed}, not {cause}"));
            }
        }
        let Some(others) = &case.findings else { return };
        let faults: Vec<_> = case.cause.iter().chain(others).collect();
        for fault in &faults {
            if !self.count(Measure::Recall, alarms.iter().any(|cited| fault.fits(cited))) && answer.failure.is_none() {
                self.mistakes.push(format!("misses {fault}"));
            }
        }
        let (mut found, mut is_quiet) = (HashSet::new(), answer.failure.is_none());
        for cited in alarms {
            match faults.iter().position(|fault| fault.fits(cited)) {
                // Saying the same again earns nothing.
                Some(fault) if found.insert(fault) => _ = self.count(Measure::Precision, true),
                None if !case.allowed.iter().any(|allowed| allowed.fits(cited)) => {
                    is_quiet = self.count(Measure::Precision, false);
                    self.mistakes.push(format!("false alarm at {}", place(cited)));
                }
                _ => {}
            }
        }
        if faults.is_empty() {
            self.count(Measure::CleanCasesPassed, is_quiet);
        }
    }

    fn grades(&mut self, case: &Case, book: &Book, grades: &[Grade]) -> Result<()> {
        let (heading, mut unknown) = (&book.rows[0], Vec::new());
        let (column, maximum) = (&heading[book.column], case.out_of.or(book.maximum));
        // Gradescope puts a criterion's points after its title.
        let titles = heading.iter().map(|title| [&**title, title.rsplit_once('(').map_or(&**title, |parts| parts.0)]);
        let titles: Vec<_> = titles.map(|forms| forms.map(letters)).collect();
        for (grade, row) in grades.iter().zip(book.rows_of(grades)) {
            let (who, cell) = (grade.student.label(), |column: usize| book.rows[row?].get(column));
            let factor = maximum.map_or(1.0, |theirs| grade.max_score / theirs);
            let Some(known) = cell(book.column).and_then(|cell| points(cell, factor, grade.max_score)) else {
                unknown.push(who);
                continue;
            };
            let extra = grade.criteria.iter().filter(|mark| mark.counts == Counts::AsExtra).map(|mark| mark.max_points);
            // A teacher may have given a few points more, but not a quarter.
            if known > 1.25 * (grade.max_score + extra.sum::<f64>()) && !grade.criteria.is_empty() {
                let cause = format!("{column:?} gives {who} {known}, and the rubric gives {} at most", grade.max_score);
                bail!(Failure::input(cause).hint("--out-of, or a case's `out_of`, says what the column is out of"));
            }
            let of_a_criterion = |mark: &Mark| match grade.criteria.len() {
                1 => Some(known),
                // Where only the total has another scale, nothing says which one the criteria have.
                _ if factor != 1.0 => None,
                _ => points(
                    cell(titles.iter().position(|own| own.contains(&letters(&mark.title)))?)?,
                    1.0,
                    mark.max_points,
                ),
            };
            self.grade(grade, known, &of_a_criterion);
        }
        let nobody =
            || Failure::input(format!("no student of {} has one row, with a number under {column:?}", case.name));
        ensure!(unknown.len() < grades.len(), nobody().hint(format!("harness knows them as {}", some_of(&unknown, 3))));
        let (name, scale) = (&case.name, maximum.map_or_default(|most| format!(", out of {most}")));
        let is_compared =
            [Measure::GradeAgreement, Measure::CriterionAgreement].iter().any(|it| self.shares.contains_key(it));
        self.notes.extend(
            (letters(column) != "score" || maximum.is_some())
                .then(|| format!("{name}: the known grades are those under {column:?}{scale}.")),
        );
        self.notes.extend((!is_compared).then(|| {
            "Where no grade is settled, nothing is compared. A column for each criterion scores those that are.".into()
        }));
        self.notes.extend((!unknown.is_empty()).then(|| {
            format!("{name}: left out for having no row, several rows or no number: {}.", some_of(&unknown, 3))
        }));
        Ok(())
    }

    fn grade(&mut self, grade: &Grade, known: f64, of_a_criterion: &dyn Fn(&Mark) -> Option<f64>) {
        let (who, slack) = (grade.student.label(), |most: f64| (most * ROUNDING).max(0.01) + 1e-9);
        // What a person decided is no work of the contender's.
        let settled = grade.score.filter(|_| !grade.criteria.iter().any(Mark::is_decided));
        self.count(Measure::GradesForReview, settled.is_none());
        if let Some(given) = settled {
            self.count(Measure::GradesTooHigh, given - known > slack(grade.max_score));
            self.add(Measure::GradeError, ((given - known).abs() / grade.max_score).min(1.0));
            if !self.count(Measure::GradeAgreement, (given - known).abs() <= slack(grade.max_score)) {
                self.mistakes.push(format!("gives {who} {given}, not {known}"));
            }
        }
        for mark in &grade.criteria {
            let given = mark.points.filter(|_| !mark.is_decided());
            self.count(Measure::CriteriaForReview, given.is_none());
            let Some((given, known)) = given.zip(of_a_criterion(mark)) else { continue };
            let agrees = self.count(Measure::CriterionAgreement, (given - known).abs() <= slack(mark.max_points));
            if mark.basis == Some(Basis::Judged) {
                self.count(Measure::JudgedAgreement, agrees);
            }
            let is_new = !agrees && grade.criteria.len() > 1;
            self.mistakes.extend(is_new.then(|| format!("gives {who} {given} for {}, not {known}", mark.title)));
        }
    }
}

/// A cell such as `8`, `80%` or `8/10`, on the rubric's scale.
fn points(cell: &str, factor: f64, most: f64) -> Option<f64> {
    let scaled = match (cell.trim().strip_suffix('%'), cell.split_once('/')) {
        (Some(percent), _) => number(percent)? / 100.0 * most,
        (_, Some((part, whole))) => number(part)? / number(whole).filter(|whole| *whole > 0.0)? * most,
        _ => number(cell)? * factor,
    };
    Some(rounded(scaled))
}
