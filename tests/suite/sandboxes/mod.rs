//! Every kind of sandbox. These tests need root.

mod contract;
mod engines;
mod images;
mod kubernetes;
mod local;
