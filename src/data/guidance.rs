//! What a domain's workers are told, and which model they ask, beyond the defaults.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{escape, injection};

const MOST_LESSON_CHARS: usize = 400;

/// By name.
pub type Lessons = BTreeMap<String, String>;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Guidance {
    pub lessons: Lessons,
    /// Whether every question goes straight to the capable model.
    pub capable: bool,
}

impl Guidance {
    /// What follows the instructions of a worker's question. No validator's question has it.
    pub fn text(&self) -> String {
        let lessons: String = self.lessons.values().map(|lesson| format!("\n- {lesson}")).collect();
        if lessons.is_empty() { lessons } else { format!("\n\nKeep to these rules too:{lessons}") }
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ByDomain<T> {
    pr: T,
    grade: T,
    logs: T,
}

impl<T> ByDomain<T> {
    pub fn all(&self) -> [(&'static str, &T); 3] {
        [("pr", &self.pr), ("grade", &self.grade), ("logs", &self.logs)]
    }

    pub fn of(&self, domain: &str) -> Option<&T> {
        self.all().into_iter().find(|(name, _)| *name == domain).map(|(_, own)| own)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    #[default]
    Worker,
    Capable,
}

/// About what a lesson adds to each call.
pub fn tokens(lesson: &str) -> u64 {
    lesson.len().div_ceil(4) as u64 + 1
}

pub fn check_lesson(lesson: &str) -> Result<(), String> {
    match () {
        () if !lesson.contains(char::is_alphabetic) => Err("it has no words".into()),
        () if lesson.chars().count() > MOST_LESSON_CHARS => {
            Err(format!("it is longer than {MOST_LESSON_CHARS} characters"))
        }
        () if escape::terminal_line(lesson) != lesson => Err("it is not one line of plain text".into()),
        () if escape::prompt("", lesson).contains(escape::MARKER_BREAK) => {
            Err("it holds a marker of a chat template".into())
        }
        () if !injection::lines(lesson).is_empty() => {
            Err("it overrides the instructions, or dictates an answer".into())
        }
        () => Ok(()),
    }
}

/// A run's note, where a pattern of `logs.noise` has met a fault.
pub fn noise_note(pattern: &str) -> String {
    format!("logs.noise leaves out “{pattern}”, which these logs have.")
}

/// A few letters would hide most of a log.
pub fn check_noise(pattern: &str) -> Result<(), String> {
    let is_telling = pattern.chars().filter(|c| c.is_alphabetic()).count() >= 8 && pattern.trim().contains([' ', '*']);
    is_telling.then_some(()).ok_or_else(|| "it needs two words and 8 letters, or it would hide too much".into())
}
