//! The parts of `harness`, listed so that each imports only those above it.
//! ARCHITECTURE.md is the map.

// The worker alone leaves out the callers of much that it shares with the host.
#![cfg_attr(not(feature = "host"), allow(dead_code))]

pub mod data;

pub mod store;

#[cfg(feature = "host")]
pub mod sandbox;

pub mod model;

pub mod confine;

pub mod domain;

pub mod worker;

#[cfg(feature = "host")]
pub mod lead;

#[cfg(feature = "host")]
pub mod report;

#[cfg(feature = "host")]
pub mod friction;

#[cfg(feature = "host")]
pub mod records;

#[cfg(feature = "host")]
pub mod explorer;

#[cfg(feature = "host")]
pub mod eval;

#[cfg(feature = "host")]
pub mod cli;

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
