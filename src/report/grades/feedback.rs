//! What one student is told. It holds no value of a hidden test, and nothing of anybody else.

use super::standing;
use crate::data::escape::{markdown, markdown_block};
use crate::data::finding::Basis;
use crate::data::grade::{Counts, Grade, Mark, Miss};
use crate::data::text::count;
use crate::data::tree::file_name;

/// A hidden case's id holds its parameters.
fn name(miss: &Miss) -> &str {
    let name = miss.test.split_once("::").map_or(file_name(&miss.test), |(_, name)| name);
    if miss.visible { name } else { name.split('[').next().unwrap_or(name) }
}

pub fn points(mark: &Mark) -> String {
    match (mark.points, mark.counts) {
        (None, _) => "not graded yet".into(),
        (Some(points), Counts::Normally) => format!("{points} of {}", mark.max_points),
        (Some(points), Counts::AsExtra) => format!("{points} of {} extra", mark.max_points),
        (Some(0.0), Counts::AsDeduction) => "nothing deducted".into(),
        (Some(points), Counts::AsDeduction) => format!("{} deducted", -points),
    }
}

/// As blocks of Markdown.
pub fn explanation(grade: &Grade, mark: &Mark) -> Vec<String> {
    let mut blocks = Vec::new();
    match mark.basis {
        Some(Basis::Judged) => {
            blocks.push(markdown(&format!("Judged by a model: {}", mark.reason)));
            blocks.extend((!mark.quote.is_empty()).then(|| markdown_block(&mark.quote)));
        }
        Some(_) => blocks.push(markdown(&format!("Result: {}.", mark.reason))),
        None => {}
    }
    let misses: Vec<_> =
        grade.failures.iter().filter(|miss| !miss.undecided && miss.criteria.contains(&mark.id)).collect();
    for same in misses.chunk_by(|a, b| a.hint == b.hint) {
        let cases = |cases: &[&Miss]| match cases.len() {
            1 => name(cases[0]).to_owned(),
            many => format!("{} ({})", name(cases[0]), count(many, "case")),
        };
        let names = same.chunk_by(|a, b| name(a) == name(b)).map(cases).collect::<Vec<_>>().join(", ");
        match same[0].hint.contains('\n') {
            true => blocks.extend([format!("- {}:", markdown(&names)), markdown_block(&same[0].hint)]),
            false => blocks.push(format!("- {}", markdown(&format!("{names}: {}", same[0].hint)))),
        }
    }
    blocks.extend(
        mark.comment.lines().filter(|line| !line.trim().is_empty()).map(|line| format!("> {}", markdown(line))),
    );
    blocks
}

pub fn render(assignment: &str, grade: &Grade) -> String {
    let mut blocks = vec![
        format!("# {}", markdown(&format!("{assignment}: {}", grade.student.label()))),
        format!("**Score: {}**", standing(grade)),
    ];
    blocks.extend((grade.student.late == Some(true)).then(|| "It was handed in late.".into()));
    blocks.extend(grade.notes.iter().map(|note| markdown(note)));
    for mark in &grade.criteria {
        blocks.push(format!("## {}: {}", markdown(&mark.title), points(mark)));
        blocks.extend(explanation(grade, mark));
    }
    blocks.join("\n\n") + "\n"
}
