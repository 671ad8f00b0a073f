//! Chat models. Knows nothing of what is asked of them.

pub mod audition;
pub mod question;

#[cfg(feature = "host")]
pub mod endpoints;
#[cfg(feature = "host")]
pub mod provider;
#[cfg(feature = "host")]
pub mod recorded;
#[cfg(feature = "host")]
pub mod roster;
