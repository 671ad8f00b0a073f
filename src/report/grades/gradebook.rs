//! Fills the scores into a gradebook that the teacher has exported from the course platform.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};
use csv::{Terminator, WriterBuilder};

use super::book::{Book, number};
use crate::data::error::Failure;
use crate::data::grade::{Grade, rounded};
use crate::data::text::decode;

pub struct Wishes<'a> {
    /// The heading of the column to fill, or a part of it.
    pub column: Option<&'a str>,
    /// What the assignment is called, for finding the column.
    pub assignment: &'a str,
    /// Whether to convert scores to the gradebook's own maximum.
    pub scale: bool,
}

#[derive(Debug, Default)]
pub struct Filled {
    pub bytes: Vec<u8>,
    pub column: String,
    pub filled: usize,
    /// Graded students who have no row, or several.
    pub unmatched: Vec<String>,
    /// Rows of students who handed in nothing.
    pub missing: Vec<String>,
    pub unsettled: Vec<String>,
    /// Each with what the cell held. One that held a word, such as Canvas's "EX", is kept.
    pub replaced: Vec<String>,
    pub kept: Vec<String>,
}

pub fn fill(original: &[u8], grades: &[Grade], wishes: &Wishes<'_>) -> Result<Filled> {
    let book = Book::read(original, wishes.column, &[wishes.assignment])?;
    let (mut rows, column, heading) = (book.rows.clone(), book.column, &book.rows[0]);
    let ours = grades.first().map_or(0.0, |grade| grade.max_score);
    let factor = match book.maximum.filter(|theirs| (theirs - ours).abs() > 0.005) {
        Some(theirs) if wishes.scale => theirs / ours,
        Some(theirs) => bail!(
            Failure::input(format!(
                "\"{}\" is out of {theirs} in the gradebook, and the rubric is out of {ours}",
                heading[column]
            ))
            .hint("--scale converts the scores")
        ),
        None => 1.0,
    };

    let mut filled = Filled { column: heading[column].clone(), ..Filled::default() };
    for (grade, row) in grades.iter().zip(book.rows_of(grades)) {
        match (row, grade.score) {
            (None, _) => filled.unmatched.push(grade.student.label()),
            (Some(_), None) => filled.unsettled.push(grade.student.label()),
            (Some(row), Some(score)) => {
                let width = rows[row].len().max(column + 1);
                rows[row].resize(width, String::new());
                let (cell, score) = (&mut rows[row][column], rounded(score * factor));
                let before = format!("{}: {cell}", grade.student.label());
                if number(cell).is_none() && cell.contains(char::is_alphabetic) {
                    filled.kept.push(before);
                    continue;
                }
                filled.replaced.extend(number(cell).filter(|old| *old != score).map(|_| before));
                *cell = score.to_string().replace('.', if book.has_decimal_commas { "," } else { "." });
                filled.filled += 1;
            }
        }
    }
    let taken = Failure::input(format!("\"{}\" already holds other scores", filled.column));
    ensure!(
        filled.replaced.is_empty() || wishes.column.is_some(),
        taken.hint("to replace them, name it with --column")
    );
    let claimed: HashSet<_> = book.claims(grades).into_iter().flatten().collect();
    filled.missing = book.students.iter().filter(|row| !claimed.contains(row)).map(|row| book.label(*row)).collect();

    let ending = if decode(original).contains("\r\n") { Terminator::CRLF } else { Terminator::Any(b'\n') };
    let mut writer =
        WriterBuilder::new().flexible(true).delimiter(book.delimiter).terminator(ending).from_writer(Vec::new());
    rows.iter().try_for_each(|row| writer.write_record(row))?;
    let written = book.preamble.clone() + &String::from_utf8(writer.into_inner()?)?;
    // The platform takes back what it gave out.
    let units = || format!("\u{feff}{written}").encode_utf16().collect::<Vec<_>>().into_iter();
    filled.bytes = match original {
        [0xff, 0xfe, ..] => units().flat_map(u16::to_le_bytes).collect(),
        [0xfe, 0xff, ..] => units().flat_map(u16::to_be_bytes).collect(),
        [0xef, 0xbb, 0xbf, ..] => format!("\u{feff}{written}").into_bytes(),
        _ => written.into_bytes(),
    };
    Ok(filled)
}
