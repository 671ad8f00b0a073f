//! A share with its 95% confidence interval, and the difference of two.

use serde::Serialize;

const Z: f64 = 1.959_964;

/// Each unit adds from 0 to 1 to `sum`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Share {
    pub sum: f64,
    pub of: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl Share {
    /// Wilson's interval, which does not shrink to a point where a small suite has no mistake. For units between 0
    /// and 1 it errs on the wide side.
    pub fn estimate(self) -> Option<Estimate> {
        let n = Some(self.of as f64).filter(|n| *n > 0.0)?;
        let (value, pull) = (self.sum / n, Z * Z / n);
        let (middle, half) = (value + pull / 2.0, Z * (value * (1.0 - value) / n + pull / (4.0 * n)).sqrt());
        let [low, high] = [middle - half, middle + half].map(|end| end / (1.0 + pull));
        Some(Estimate { value, low: low.clamp(0.0, value), high: high.clamp(value, 1.0) })
    }
}

impl Estimate {
    /// Newcombe's interval. It takes the two as independent, so for the same cases it errs on the wide side too.
    pub fn minus(self, other: Self) -> Self {
        let value = self.value - other.value;
        Self {
            value,
            low: value - (self.value - self.low).hypot(other.high - other.value),
            high: value + (self.high - self.value).hypot(other.value - other.low),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_intervals_are_wilsons_and_newcombes() {
        let of = |sum: f64, of| Share { sum, of }.estimate().unwrap();
        let ends = |estimate: Estimate| [estimate.low, estimate.high].map(|end| (end * 1e4).round() as i32);
        assert_eq!([of(81.0, 263), of(0.0, 20), of(10.0, 10)].map(ends), [[2553, 3662], [0, 1611], [7225, 10_000]]);
        assert_eq!(ends(of(56.0, 70).minus(of(48.0, 80))), [524, 3339]);
        assert_eq!(Share::default().estimate(), None);
    }
}
