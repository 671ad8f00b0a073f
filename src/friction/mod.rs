//! Turns repeated mistakes into evidence, then into a fix that a person approves. docs/friction.md is its manual.

pub mod buffer;
pub mod capture;
pub mod card;
pub mod decide;
pub mod desk;
mod edit;
mod file;
pub mod fix;
pub mod folder;
pub mod log;
pub mod observation;
mod packages;
pub mod pattern;
pub mod proof;
pub mod propose;
pub mod reports;
pub mod status;
mod suggest;
