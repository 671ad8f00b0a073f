//! What harness is held against: one prompt with the whole input, whose reply is taken at its word.

use std::cell::RefCell;
use std::collections::HashMap;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::answer::{Answer, Cited};
use crate::data::cost::Budget;
use crate::data::event::{Action, Origin, Role};
use crate::data::finding::{Severity, Status};
use crate::data::grade::{Grade, rounded};
use crate::data::name::Name;
use crate::data::setup::{Chain, Roster};
use crate::data::text::squeeze;
use crate::domain::{Subject, Whole};
use crate::lead::relay::{self, Memory, Relay};
use crate::model::endpoints::Endpoints;
use crate::model::question::Question;
use crate::model::recorded::Caller;
use crate::store::tryouts::Tryouts;

/// No text is this dense. Below it, the server says whether the prompt fits.
const MOST_BYTES_PER_TOKEN: u64 = 16;
const TOKENS_FOR_A_GRADE: u32 = 120;

#[derive(Deserialize, JsonSchema)]
struct Review {
    #[schemars(length(max = 600))]
    #[serde(rename = "reasoning")]
    _reasoning: String,
    #[schemars(length(max = 5))]
    findings: Vec<Finding>,
}

#[derive(Deserialize, JsonSchema)]
struct Finding {
    file: String,
    line: u32,
    #[schemars(length(max = 200))]
    quote: String,
    #[schemars(length(max = 200))]
    problem: String,
    severity: Severity,
}

#[derive(Deserialize, JsonSchema)]
struct Sheet {
    grades: Vec<Row>,
}

#[derive(Deserialize, JsonSchema)]
struct Row {
    student: usize,
    #[schemars(length(max = 240))]
    #[serde(rename = "reasoning")]
    _reasoning: String,
    points: f64,
}

/// The question, and the text of each file.
type Asked<'a> = (Question, HashMap<&'a str, String>);

/// Nothing where there is more text than `room` bytes.
fn question(whole: &Whole, students: usize, mut room: u64) -> Result<Option<Asked<'_>>> {
    let mut question = match students {
        0 => Question::new::<Review>(whole.instructions, include_str!("prompts/findings.txt"), 1000),
        _ => Question::new::<Sheet>(
            whole.instructions,
            include_str!("prompts/grades.txt"),
            20 + TOKENS_FOR_A_GRADE * students as u32,
        ),
    };
    let (mut files, mut names, mut numbers) = (HashMap::new(), Vec::new(), 1..);
    for document in &whole.documents {
        let text = (document.size <= room).then(&document.text).transpose()?;
        let Some(text) = text.filter(|text| text.len() as u64 <= room) else { return Ok(None) };
        room -= text.len() as u64;
        question = match &document.subject {
            Subject::Background(what) => question.with(what, &text),
            Subject::Unlisted(_) => question,
            Subject::Work(_) => {
                question.with("submission", &format!("Student {}\n{text}", numbers.next().unwrap_or(0)))
            }
            Subject::File(name) => {
                let lines: String =
                    (1..).zip(text.lines()).map(|(number, line)| format!("\n{number} {line}")).collect();
                names.push(name);
                files.insert(name.as_str(), text);
                question.with("file", &format!("File: {name}{lines}"))
            }
        };
    }
    if students == 0 {
        return Ok(Some((question.restrict("/properties/findings/items/properties/file", names), files)));
    }
    for bound in ["minItems", "maxItems"] {
        question.prompt.schema["properties"]["grades"][bound] = students.into();
    }
    Ok(Some((question, files)))
}

/// Models miscount lines, so a quote that is in the file wins over the number.
fn locate(finding: Finding, text: &str) -> Cited {
    let (lines, quote) = (|| (1u32..).zip(text.lines()), squeeze(&finding.quote));
    let quoted = lines().filter(|(_, line)| quote.len() >= 10 && squeeze(line).contains(&quote));
    let nearest = quoted.min_by_key(|(number, _)| number.abs_diff(finding.line));
    let (line, quote) =
        nearest.or_else(|| lines().find(|(number, _)| *number == finding.line)).unwrap_or((finding.line, ""));
    Cited {
        file: finding.file,
        line,
        end_line: line,
        severity: finding.severity,
        title: finding.problem,
        quote: quote.into(),
    }
}

/// Asks the workers' first model. `class` is who handed in, in the order of the documents.
pub async fn ask(
    whole: &Whole,
    class: &[Grade],
    roster: &Roster,
    endpoints: &Endpoints,
    budget: Budget,
) -> Result<Answer> {
    let blank = |grade: &Grade| Grade { score: None, status: Status::Error, criteria: Vec::new(), ..grade.clone() };
    let answer = RefCell::new(Answer { grades: class.iter().map(blank).collect(), ..Answer::default() });
    let chain = Chain { models: roster.worker.models[..1].to_vec(), ..roster.worker.clone() };
    let window = chain.models[0].context;
    let Some((question, files)) = question(whole, class.len(), u64::from(window) * MOST_BYTES_PER_TOKEN)? else {
        let failure = Some(format!("the input does not fit the window of {window} tokens"));
        return Ok(Answer { failure, ..answer.take() });
    };
    let record = |_, _: &Origin, action| {
        if let (Action::ModelCall(call), mut answer) = (action, answer.borrow_mut()) {
            (answer.usage, answer.seconds, answer.reply) = (call.usage(), call.seconds, call.result);
        }
        Ok(())
    };
    let (guidance, tryouts, memory) = (&Default::default(), &Tryouts::at(None), Memory::of(budget, &[]));
    let relay =
        Relay { roster, guidance, endpoints, recorded: None, is_offline: false, tryouts, record: &record, memory };
    let caller = Caller { role: Role::Worker, origin: &Origin::default(), kind: Name::new("baseline"), number: 1 };
    let (given, mut answer) = (relay.ask(&chain, caller, &question).await?, answer.take());
    match given {
        relay::Answer::Later(why) => {
            answer.notes.push("Some replies were not waited for, so these scores are too low.".into());
            answer.failure = Some(why);
        }
        relay::Answer::Missing(why) | relay::Answer::Given { reply: Err(why), .. } => answer.failure = Some(why),
        relay::Answer::Given { reply: Ok(reply), .. } if class.is_empty() => {
            let cited = |finding: Finding| (files.get(&*finding.file).map_or("", |text| text), finding);
            let findings = Review::deserialize(reply)?.findings.into_iter().map(cited);
            answer.findings = findings.map(|(text, finding)| locate(finding, text)).collect();
        }
        relay::Answer::Given { reply: Ok(reply), .. } => {
            for row in Sheet::deserialize(reply)?.grades.iter().rev() {
                if let Some(grade) = answer.grades.get_mut(row.student.wrapping_sub(1)) {
                    grade.score = Some(rounded(row.points));
                }
            }
        }
    }
    Ok(answer)
}
