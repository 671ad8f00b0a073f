//! Keeps model calls within the budgets. A call that might not fit is not made.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

use crate::data::cost::{Allowance, Budget, Usage};
use crate::data::event::Prompt;
use crate::data::name::Name;
use crate::data::setup::ModelInfo;

#[derive(Default)]
pub struct Purse {
    budget: Budget,
    /// By slice, and with no name for the whole run.
    spent: RefCell<HashMap<Option<Name>, Usage>>,
    /// The most that each call in flight may come to.
    in_flight: RefCell<Vec<(Option<Name>, Usage)>>,
}

/// Holds a call's share until it is dropped.
pub struct Reservation<'a> {
    purse: &'a Purse,
    share: (Option<Name>, Usage),
    /// How long the call may take, and what to say if it does not end by then.
    pub deadline: Option<(Duration, String)>,
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let mut in_flight = self.purse.in_flight.borrow_mut();
        if let Some(position) = in_flight.iter().position(|share| *share == self.share) {
            in_flight.swap_remove(position);
        }
    }
}

impl Purse {
    pub fn new(budget: Budget) -> Self {
        Self { budget, ..Self::default() }
    }

    pub fn charge(&self, slice: Option<&Name>, usage: Usage) {
        for account in [None].into_iter().chain(slice.cloned().map(Some)) {
            let mut spent = self.spent.borrow_mut();
            let total = spent.entry(account).or_default();
            *total = *total + usage;
        }
    }

    /// Fails with the budget that stands in the way.
    pub fn reserve(
        &self,
        slice: Option<&Name>,
        model: &ModelInfo,
        prompt: &Prompt,
        hidden: u32,
    ) -> Result<Reservation<'_>, String> {
        // Code and logs take more tokens than prose.
        let (tokens_in, tokens_out) = (prompt.tokens() * 3 / 2, (prompt.max_tokens + hidden).into());
        let most = Usage {
            calls: 1,
            tokens_in,
            tokens_out,
            seconds: 0.0,
            cost: model.price.map(|price| price.of(tokens_in, tokens_out)),
        };
        let mut deadlines = Vec::new();
        let accounts =
            [(None, self.budget.run)].into_iter().chain(slice.map(|id| (Some(id.clone()), self.budget.slice)));
        for (account, Allowance { tokens, dollars, time }) in accounts {
            let (whose, flag) = if account.is_some() { ("a slice", "--slice-budget") } else { ("the run", "--budget") };
            let used_up = |amount: String| {
                format!("the budget of {amount} for {whose} does not cover the next call; {flag} raises it")
            };
            let in_flight = self.in_flight.borrow();
            let others =
                in_flight.iter().filter(|(own, _)| account.is_none() || *own == account).map(|(_, share)| *share);
            let total = others
                .fold(self.spent.borrow().get(&account).copied().unwrap_or_default() + most, |total, share| {
                    total + share
                });
            match (tokens, dollars, total.cost) {
                (Some(tokens), ..) if total.tokens() > tokens => return Err(used_up(format!("{tokens} tokens"))),
                (_, Some(dollars), Some(cost)) if cost > dollars => return Err(used_up(format!("${dollars}"))),
                (_, Some(_), None) => {
                    return Err(format!("there is a budget in dollars, but no price for {} in [prices]", model.name));
                }
                _ => {}
            }
            if let Some(time) = time {
                let left = time.saturating_sub(Duration::try_from_secs_f64(total.seconds).unwrap_or(time));
                deadlines.push((left, used_up(humantime::format_duration(time).to_string())));
            }
        }
        match deadlines.into_iter().min() {
            Some((Duration::ZERO, why)) => Err(why),
            deadline => {
                self.in_flight.borrow_mut().push((slice.cloned(), most));
                Ok(Reservation { purse: self, share: (slice.cloned(), most), deadline })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::data::cost::Price;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn calls_in_flight_never_spend_more_than_a_budget(steps in prop::collection::vec((0..3usize, 1..400u32, any::<bool>()), 0..40)) {
            let price = Price { input: 0.0, output: 1e6 };
            let model = ModelInfo { name: "m".into(), digest: String::new(), context: 0, thinks: false, price: Some(price) };
            let purse = Purse::new(Budget { run: "$1500".parse().unwrap(), slice: "700".parse().unwrap() });
            let (slices, mut open) = (["a", "b", "c"].map(Name::new), Vec::new());
            let settle = |open: &mut Vec<Reservation<'_>>| open.drain(..).for_each(|call| purse.charge(call.share.0.as_ref(), call.share.1));
            for (slice, max_tokens, settles) in steps {
                let prompt = Prompt { system: String::new(), user: String::new(), schema: Default::default(), max_tokens };
                open.extend(purse.reserve(Some(&slices[slice]), &model, &prompt, 0));
                if settles {
                    settle(&mut open);
                }
            }
            settle(&mut open);
            let most = |account: &Option<Name>| if account.is_some() { 700 } else { 1500 };
            prop_assert!(purse.spent.borrow().iter().all(|(account, spent)| spent.tokens() <= most(account)));
            prop_assert!(purse.in_flight.borrow().is_empty());
        }
    }
}
