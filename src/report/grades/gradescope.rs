//! One student's `results.json`, as Gradescope's autograder format has it.

use serde_json::json;

use super::feedback::{explanation, points};
use crate::data::grade::{Counts, Grade, Mark};

/// Gradescope refuses a file without a score, which is right for a grade that is not settled.
pub fn render(grade: &Grade) -> String {
    let test = |mark: &Mark| {
        let output = [points(mark)].into_iter().chain(explanation(grade, mark)).collect::<Vec<_>>().join("\n\n");
        let most = if mark.counts == Counts::Normally { mark.max_points } else { 0.0 };
        let mut test = json!({"name": mark.title, "max_score": most, "output": output, "output_format": "md", "visibility": "visible"});
        mark.points.into_iter().for_each(|points| test["score"] = points.into());
        test
    };
    let mut results = json!({"output": grade.notes.join("\n"), "output_format": "text", "tests": grade.criteria.iter().map(test).collect::<Vec<_>>()});
    grade.score.into_iter().for_each(|score| results["score"] = score.into());
    format!("{results:#}\n")
}
