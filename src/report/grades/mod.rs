//! A class's grades, as a teacher, a student and a course platform read them.

pub mod book;
pub mod feedback;
pub mod gradebook;
pub mod gradescope;
pub mod overview;
pub mod sheet;

use crate::data::grade::Grade;

/// A number, or nothing while it is not settled.
fn cell(points: Option<f64>) -> String {
    points.map_or_default(|points| points.to_string())
}

/// As in "7.5 of 10", or "6 of 10 so far".
fn standing(grade: &Grade) -> String {
    match grade.score {
        Some(score) => format!("{score} of {}", grade.max_score),
        None => format!("{} of {} so far", grade.settled, grade.max_score),
    }
}
