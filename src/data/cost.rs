//! What model calls cost, and how much they may.

use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::event::Role;

/// Dollars for a million tokens.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
}

impl Price {
    /// Of a mid-sized hosted model.
    pub const TYPICAL: Self = Self { input: 3.0, output: 15.0 };

    pub fn of(self, tokens_in: u64, tokens_out: u64) -> f64 {
        (self.input * tokens_in as f64 + self.output * tokens_out as f64) / 1e6
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub calls: u64,
    pub tokens_in: u64,
    pub tokens_out: u64,
    pub seconds: f64,
    /// In dollars. Unknown once a model without a price has been called.
    pub cost: Option<f64>,
}

impl Default for Usage {
    fn default() -> Self {
        Self { calls: 0, tokens_in: 0, tokens_out: 0, seconds: 0.0, cost: Some(0.0) }
    }
}

impl std::ops::Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            calls: self.calls.saturating_add(other.calls),
            tokens_in: self.tokens_in.saturating_add(other.tokens_in),
            tokens_out: self.tokens_out.saturating_add(other.tokens_out),
            seconds: self.seconds + other.seconds,
            cost: self.cost.zip(other.cost).map(|(ours, theirs)| ours + theirs),
        }
    }
}

impl Usage {
    pub fn tokens(&self) -> u64 {
        self.tokens_in.saturating_add(self.tokens_out)
    }
}

/// What one role spent on one model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Spending {
    pub role: Role,
    pub model: String,
    #[serde(flatten)]
    pub usage: Usage,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    pub run: Allowance,
    pub slice: Allowance,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Allowance {
    pub tokens: Option<u64>,
    pub dollars: Option<f64>,
    /// Spent in model calls.
    #[serde(with = "humantime_serde")]
    pub time: Option<Duration>,
}

impl Allowance {
    /// With `other`'s amounts where this has none.
    pub fn or(self, other: Self) -> Self {
        Self {
            tokens: self.tokens.or(other.tokens),
            dollars: self.dollars.or(other.dollars),
            time: self.time.or(other.time),
        }
    }
}

impl FromStr for Allowance {
    type Err = String;

    /// `20000`, `2usd`, `$2` or `5m`.
    fn from_str(amount: &str) -> Result<Self, String> {
        let amount = amount.trim().to_lowercase();
        let dollars = amount
            .strip_prefix('$')
            .or(amount.strip_suffix("usd"))
            .and_then(|number| number.trim().parse::<f64>().ok());
        let tokens = amount.trim_end_matches("tokens").trim().parse().ok();
        let time = humantime_serde::re::humantime::parse_duration(&amount).ok().filter(|_| tokens.is_none());
        Some(Self { tokens, dollars: dollars.filter(|dollars| (0.0..f64::INFINITY).contains(dollars)), time })
            .filter(|read| *read != Self::default())
            .ok_or_else(|| "write tokens as 20000, money as 2usd, or time as 5m".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_is_tokens_money_or_time() {
        let read = |amount: &str| {
            amount.parse().ok().map(|read: Allowance| (read.tokens, read.dollars, read.time.map(|time| time.as_secs())))
        };
        assert_eq!([read("0"), read("900 tokens")], [Some((Some(0), None, None)), Some((Some(900), None, None))]);
        assert_eq!([read("$0.5"), read("0.5USD")], [Some((None, Some(0.5), None)); 2]);
        assert_eq!(read("5m"), Some((None, None, Some(300))));
        assert_eq!([".5", "$nan", "-1usd", "lots", ""].map(read), [None; 5]);
    }
}
