//! The Explorer: one page, and the JSON from which it draws a run. It is served on loopback, or written to a file.

mod friction;
mod guard;
mod listing;
mod memory;
pub mod page;
mod record;
pub mod server;
