//! What each kind of friction is called, and what to do about it. A suggested lesson is always one of the texts here.

use super::fix::{Fix, Knob};
use super::observation::{Kind, Target};
use super::pattern::Pattern;
use crate::data::name::Name;
use crate::data::settings::Settings;

/// Starts the subject of a thumbs-down on a log's message.
pub const NOISE: &str = "noise ";

/// By the subject of a rejection: what it is, a lesson, and a firmer one.
const LESSONS: [(&str, &str, [&str; 2]); 7] = [
    (
        "quote",
        "Models quote words that are not there",
        [
            "Copy each quote from the material exactly, character for character. Never reword or complete it.",
            "Before you answer, find your quote in the material again. It must be one unbroken piece of a single line, of ten characters or more, without a line number. If it is not there, leave the claim out.",
        ],
    ),
    (
        "place",
        "Models cite the wrong line",
        [
            "Cite the number that stands in the margin of the very line that you quote.",
            "First choose the faulty line among those shown, then read its number from its margin. Never count lines, and never cite one that is not shown.",
        ],
    ),
    (
        "invented",
        "Models name things that are not in the evidence",
        [
            "Use only names and numbers that stand in the material.",
            "Check every name and number of your answer against the material. Describe in plain words whatever you cannot find there.",
        ],
    ),
    (
        "wording",
        "Models' claims say nothing, or break off",
        [
            "State each claim as one short, whole sentence in your own words.",
            "State each claim in under twenty words, ending with a full stop. Say what goes wrong; do not repeat the line or these instructions.",
        ],
    ),
    (
        "format",
        "Models' replies are cut short or malformed",
        [
            "Keep your reasoning to two sentences, so that the whole answer fits.",
            "Reply with the JSON object and nothing else. Keep every text in it under thirty words.",
        ],
    ),
    (
        "unsupported",
        "The second opinion rejects models' claims",
        [
            "Claim only what the material itself shows. Do not guess at what is not shown.",
            "Before you answer, try to prove yourself wrong from the material, step by step. Keep only a claim that survives.",
        ],
    ),
    (
        "judged",
        "You change points that a model gave",
        [
            "Judge only by what the criterion asks. Length, confidence and style earn nothing and cost nothing.",
            "Go through each part of the criterion, and find the words of the answer that meet it. A part without such words is not met.",
        ],
    ),
];

fn lessons(subject: &str) -> Option<(&'static str, [&'static str; 2])> {
    LESSONS.iter().find(|(known, ..)| *known == subject).map(|(_, title, texts)| (*title, *texts))
}

pub fn describe(kind: Kind, subject: &str) -> (Target, String) {
    let (target, words): (_, &str) = match (kind, subject) {
        (Kind::Rejection | Kind::Override, _) if let Some((title, _)) = lessons(subject) => (Target::Prompt, title),
        (Kind::Rejection, "evidence") => (Target::Tool, "The validator rejects what code found"),
        (Kind::Rejection, "summary") => (Target::Model, "Models' summaries are not usable"),
        (Kind::Rejection, _) => (Target::Prompt, "The evidence contradicts models' claims"),
        (Kind::Escalation, _) => (Target::Model, "Slices are escalated to the capable model"),
        (Kind::Fallback, "sandbox") => (Target::Tool, "Sandboxes fail, and their slices start again"),
        (Kind::Fallback, "refused") => {
            (Target::Model, "The workers' model gives no whole answer, and the next is asked")
        }
        (Kind::Fallback, _) => (Target::Model, &format!("The {subject} does not answer")),
        (Kind::Audition, _) => (Target::Model, &format!("The model {subject} fails auditions")),
        (Kind::Limit, "budget") => (Target::Limit, "Model calls reach the budget"),
        (Kind::Limit, _) => (Target::Limit, &format!("Work is stopped at {subject}")),
        (Kind::Dependency, "") => (Target::Image, "A module is not installed"),
        (Kind::Dependency, _) => (Target::Image, &format!("{subject} is not installed")),
        (Kind::Skipped, "size") => (Target::Input, "Files are skipped for their size"),
        (Kind::Skipped, "format") => (Target::Input, "Files are skipped for their format"),
        (Kind::Skipped, "unreadable") => (Target::Input, "Files are skipped because they cannot be read"),
        (Kind::Skipped, _) => (Target::Input, "Files are skipped"),
        (Kind::ThumbsDown, _) if let Some(pattern) = subject.strip_prefix(NOISE) => {
            (Target::Input, &format!("You turn down findings about “{pattern}”"))
        }
        (Kind::ThumbsDown, "worker") => (Target::Model, "You turn down workers' results"),
        (Kind::ThumbsDown, "summary") => (Target::Model, "You turn down summaries"),
        (Kind::ThumbsDown, _) => (Target::Tool, &format!("You turn down the {subject} of runs")),
        (Kind::Override, _) => (Target::Input, "You change points that tests or rules gave"),
        (Kind::Report, _) => (Target::Tool, subject),
    };
    (target, words.into())
}

/// `settings` are those under which the friction last happened.
pub fn fix(pattern: &Pattern, settings: &Settings) -> Option<Fix> {
    let (subject, domain) = (&*pattern.subject, pattern.domain.clone());
    let fix = match (pattern.kind, subject) {
        (Kind::Rejection | Kind::Override, _) if let Some((_, [text, _])) = lessons(subject) => {
            Fix::Lesson { domain: domain?, name: Name::new(subject), text: text.into() }
        }
        (Kind::Rejection, "other")
        | (Kind::Escalation, _)
        | (Kind::Fallback, "refused")
        | (Kind::ThumbsDown, "worker") => Fix::Route { domain: domain? },
        (Kind::Limit, _) => {
            let knob = Knob::named(subject)?;
            Fix::Limit { knob, from: knob.of(settings), to: knob.above(knob.of(settings))? }
        }
        (Kind::Dependency, name) => Fix::Package { name: name.into() },
        (Kind::ThumbsDown, _) => Fix::Noise { pattern: subject.strip_prefix(NOISE)?.into() },
        _ => return None,
    };
    Some(fix).filter(|fix| fix.check().is_ok() && !fix.holds(settings))
}

/// A lesson gets firmer, and then gives way to the capable model.
pub fn stronger(fix: &Fix) -> Option<Fix> {
    match fix.clone() {
        Fix::Limit { knob, from, to } => Some(Fix::Limit { knob, from, to: knob.above(to)? }),
        Fix::Lesson { domain, name, text } => Some(match LESSONS.iter().find(|(.., texts)| texts[0] == text) {
            Some((.., [_, firmer])) => Fix::Lesson { domain, name, text: (*firmer).into() },
            None => Fix::Route { domain },
        }),
        Fix::Route { .. } | Fix::Noise { .. } | Fix::Package { .. } => None,
    }
}

/// For a pattern for which harness has no fix of its own.
pub fn advice(pattern: &Pattern) -> &'static str {
    match (pattern.kind, &*pattern.subject) {
        (Kind::Audition, _) | (Kind::Rejection | Kind::ThumbsDown, "summary") => {
            "A larger model may do better. `harness doctor` shows which of yours pass their auditions."
        }
        (Kind::Fallback, "sandbox" | "refused") => {
            "`harness doctor` checks the sandbox and the models. Fewer --jobs help on a full machine."
        }
        (Kind::Fallback, _) => "`harness doctor` checks the endpoints. A slow model needs a larger ollama.timeout.",
        (Kind::Limit, "budget") => "No fix spends more of your budget. --budget or [budget] raises it.",
        (Kind::Limit, _) => "No fix raises this limit any further.",
        (Kind::Dependency, _) => {
            "Only well-known packages are suggested, since the input chose the module's name. `propose --package NAME` tries one that you trust."
        }
        (Kind::Skipped, _) => "The reports list each file with its reason.",
        (Kind::Override, "computed") => "The tests or the rubric may not say what you mean.",
        (Kind::Rejection, "evidence") => {
            "That is a fault of harness, or code under review has tampered with its worker."
        }
        _ => "`propose` takes a fix of your own: --lesson, --route, --limit, --noise or --package.",
    }
}
