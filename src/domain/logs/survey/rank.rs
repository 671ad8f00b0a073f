//! Orders the signals of all sources. Trouble that others follow outranks them, however many they are.

use super::signal::{Kind, Signal};
use crate::domain::logs::read::clock::{HOUR, MINUTE, Moment, SECOND};
use crate::domain::logs::read::sign::Weight;

/// Clocks differ, and some logs give only seconds.
pub const SKEW: Moment = 2 * SECOND;
/// The least severe are left out beyond this, since each is compared with all.
const MOST_COMPARED: usize = 3000;
const MOST_CHANGES: usize = 2;

/// How long an effect may take to follow its cause, in logs of this span.
pub fn reach(span: Moment) -> Moment {
    (span / 20).clamp(10 * MINUTE, HOUR)
}

/// How much trouble a signal stands for. Its count has a say, but a small one.
fn mass(signal: &Signal) -> f64 {
    let gravity = match signal.sign.weight {
        _ if !signal.is_timed || !signal.is_a_fault() || signal.kind == Kind::Constant => 0.0,
        Weight::None | Weight::Hint => 0.1,
        Weight::Warning => 0.4,
        _ => 1.0,
    };
    gravity * (signal.count as f64).ln_1p().powi(2)
}

/// How long before its first line a fault may have begun: one that is logged every few minutes is seen that late.
fn delay(signal: &Signal) -> Moment {
    let repeats = signal.count.saturating_sub(1) as Moment;
    if repeats > 1 && signal.is_a_fault() && !signal.sign.is_a_symptom {
        (signal.last - signal.spot.time) / repeats
    } else {
        0
    }
}

fn by_score(signals: &mut [Signal]) {
    signals.sort_by(|a, b| b.score.total_cmp(&a.score).then(a.spot.cmp(&b.spot)));
}

/// Keeps the memory bounded, however many sources there are.
pub fn thin_out(signals: &mut Vec<Signal>) {
    if signals.len() > 20 * MOST_COMPARED {
        by_score(signals);
        signals.truncate(10 * MOST_COMPARED);
    }
}

/// The most important first, and apart from them the errors that are neither grave nor near any trouble.
pub fn rank(mut signals: Vec<Signal>, reach: Moment) -> (Vec<Signal>, Vec<Signal>) {
    let changes: Vec<_> = signals.extract_if(.., |signal| signal.kind == Kind::Change).collect();
    by_score(&mut signals);
    signals.truncate(MOST_COMPARED);

    let masses: Vec<_> = signals
        .iter()
        .map(|signal| (signal.spot.time, mass(signal), signal.stands_alone(), signal.sign.is_a_symptom))
        .filter(|(_, mass, ..)| *mass > 0.0)
        .collect();
    // Several different errors at once are trouble, though each alone is none.
    let errors: Vec<_> = signals
        .iter()
        .filter(|signal| signal.sign.weight >= Weight::Error && mass(signal) > 0.0)
        .map(|signal| signal.spot.time)
        .collect();
    let is_in_a_crowd = |signal: &Signal| {
        signal.is_a_fault() && errors.iter().filter(|time| (*time - signal.spot.time).abs() < MINUTE).count() >= 4
    };
    let all = masses.iter().map(|(_, mass, ..)| mass).sum::<f64>().max(1.0);
    let is_alone = |signal: &mut Signal| {
        let (mut standing, mut is_near) = (0.0, false);
        for &(time, mass, is_trouble, is_a_symptom) in masses.iter().filter(|_| signal.is_timed) {
            let lag = time - signal.spot.time;
            let nearness = mass / all / (1.0 + (lag as f64 / reach as f64).powi(2) * 4.0);
            standing += nearness
                * match lag {
                    _ if lag >= -SKEW => 5.0,
                    _ if is_a_symptom && -lag <= delay(signal).min(reach / 5) => 4.0,
                    _ => 1.5,
                };
            is_near |= is_trouble && (-reach / 2..=reach).contains(&lag);
        }
        signal.score += standing;
        !signal.stands_alone() && !is_near && !is_in_a_crowd(signal)
    };
    let isolated = signals.extract_if(.., is_alone).filter(|signal| signal.sign.weight >= Weight::Error).collect();
    by_score(&mut signals);

    let Some(first) = signals.first().filter(|first| first.is_timed).cloned() else { return (signals, isolated) };
    let mut changes: Vec<_> =
        changes.into_iter().filter(|change| (-SKEW..=reach).contains(&(first.spot.time - change.spot.time))).collect();
    // One in the log that breaks is the likeliest to matter, and then the latest.
    changes.sort_by_key(|change| (change.spot.log != first.spot.log, -change.spot.time));
    changes.truncate(MOST_CHANGES);
    // A timeout explains nothing, so a change just before it goes first.
    let place = usize::from(!first.sign.is_a_symptom && first.sign.weight > Weight::Hint || !first.is_a_fault());
    if let Some(nearest) = changes.first() {
        signals.insert(place, nearest.clone());
    }
    signals.splice(signals.len().min(4)..signals.len().min(4), changes.into_iter().skip(1));
    (signals, isolated)
}
