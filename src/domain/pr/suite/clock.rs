//! Time limits, derived from how long the tests took at base.

use std::collections::HashMap;
use std::time::Duration;

use super::Results;
use crate::data::settings::Tests;
use crate::domain::pr::project::Project;

/// How many times slower than at base a test may be.
const SLACK: f64 = 5.0;

pub struct Clock {
    least: Duration,
    at_base: HashMap<String, Duration>,
    /// For a test that the base does not have.
    unknown: Duration,
    /// For a build, for loading the tests, and for a configured command.
    pub whole: Duration,
}

fn with_slack(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds * SLACK).unwrap_or_default()
}

impl Clock {
    /// For the base itself.
    pub fn unmeasured(project: &Project<'_>) -> Self {
        let least = project.settings.timeout;
        Self {
            least,
            at_base: HashMap::new(),
            unknown: least.saturating_mul(30),
            whole: project.desk.slice.limits.time / 2,
        }
    }

    pub fn after(base: &Results, settings: &Tests) -> Self {
        let least = settings.timeout;
        // Run alone, a test pays for the shared set-up that the first test paid for in the suite.
        let set_up = base.tests.iter().map(|test| test.set_up_seconds).fold(0.0, f64::max);
        let finished = base.tests.iter().filter(|test| !base.failure(&test.id).is_some_and(|failure| failure.hung()));
        let at_base: HashMap<_, _> =
            finished.map(|test| (test.id.clone(), with_slack(test.seconds + set_up))).collect();
        let unknown = at_base.values().copied().fold(least.saturating_mul(6), Duration::max);
        Self { least, at_base, unknown, whole: with_slack(base.seconds) + least.saturating_mul(6) }
    }

    /// For trials of tests that are already known to fail. One that the change made slow is not taken for hung.
    pub fn impatient(mut self, failing: &Results) -> Self {
        for test in &failing.tests {
            if let Some(time) = self.at_base.get_mut(&test.id) {
                *time = with_slack(test.seconds).min(self.least).max(*time);
            }
        }
        Self { least: self.least / 5, ..self }
    }

    /// For tests that a model wrote, which get no more than the least time.
    pub fn strict(self) -> Self {
        Self { unknown: self.least, ..self }
    }

    pub fn for_test(&self, id: &str) -> Duration {
        self.at_base.get(id).map_or(self.unknown, |&time| time.max(self.least))
    }
}
