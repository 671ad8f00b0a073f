//! Scores runs, and the baseline of one prompt, against known answers.

pub mod answer;
pub mod baseline;
pub mod comparison;
mod label;
pub mod score;
mod share;
pub mod suite;
