//! Decides which attempt starts next. It does no I/O.

use std::collections::{HashMap, HashSet, VecDeque};

use super::attempt::Attempt;
use crate::data::name::Name;
use crate::data::plan::Slice;

pub struct Schedule<'a> {
    hard: HashSet<Name>,
    ready: VecDeque<Attempt<'a>>,
    /// All work for the capable models waits until the cheap one has none, so that they do not keep evicting each other.
    with_cheap_model: HashSet<&'a Name>,
    capable: VecDeque<Attempt<'a>>,
    /// These wait until nothing else is at work or ready.
    alone: VecDeque<Attempt<'a>>,
    last_was_alone: bool,
    unmet_needs: HashMap<&'a Name, usize>,
    needed_by: HashMap<&'a Name, Vec<&'a Slice>>,
}

impl<'a> Schedule<'a> {
    /// A need that is not among `slices` has been met already.
    pub fn new(slices: &[&'a Slice], hard: Vec<Name>) -> Self {
        let mut schedule = Self {
            hard: hard.into_iter().collect(),
            ready: VecDeque::new(),
            with_cheap_model: HashSet::new(),
            capable: VecDeque::new(),
            alone: VecDeque::new(),
            last_was_alone: false,
            unmet_needs: HashMap::new(),
            needed_by: HashMap::new(),
        };
        let to_run: HashSet<_> = slices.iter().map(|slice| &slice.id).collect();
        let gates: Vec<_> = slices.iter().filter(|slice| slice.gate).map(|slice| &slice.id).collect();
        for &slice in slices {
            let gates = gates.iter().copied().filter(|_| !slice.gate);
            let needs: Vec<_> = slice.needs.iter().filter(|need| to_run.contains(need)).chain(gates).collect();
            schedule.unmet_needs.insert(&slice.id, needs.len());
            if needs.is_empty() {
                schedule.release(slice);
            }
            for need in needs {
                schedule.needed_by.entry(need).or_default().push(slice);
            }
        }
        schedule
    }

    fn release(&mut self, slice: &'a Slice) {
        match self.hard.contains(&slice.id) {
            true => self.capable.push_back(Attempt::first(slice, true)),
            false => self.ready.push_back(Attempt::first(slice, false)),
        }
    }

    pub fn next(&mut self, working: usize) -> Option<Attempt<'a>> {
        if self.last_was_alone && working > 0 {
            return None;
        }
        let next = self.ready.pop_front().or_else(|| self.capable.pop_front_if(|_| self.with_cheap_model.is_empty()));
        let next = next.or_else(|| self.alone.pop_front_if(|_| working == 0))?;
        self.last_was_alone = next.alone;
        if next.slice.asks_a_model() && next.is_cheap() {
            self.with_cheap_model.insert(&next.slice.id);
        }
        Some(next)
    }

    pub fn again(&mut self, attempt: Attempt<'a>) {
        self.ended(&attempt.slice.id);
        match attempt {
            Attempt { alone: true, judgement: None, .. } => self.alone.push_back(attempt),
            Attempt { judgement: None, .. } if attempt.is_cheap() => self.ready.push_front(attempt),
            // All tests run before anybody waits for a model.
            _ if attempt.is_cheap() => self.ready.push_back(Attempt { alone: false, ..attempt }),
            _ => self.capable.push_back(Attempt { alone: false, ..attempt }),
        }
    }

    /// The slices that need it stay as they are.
    pub fn ended(&mut self, id: &Name) {
        self.with_cheap_model.remove(id);
    }

    pub fn finished(&mut self, id: &Name) {
        self.ended(id);
        for slice in self.needed_by.remove(id).unwrap_or_default() {
            let unmet = self.unmet_needs.entry(&slice.id).or_default();
            *unmet -= 1;
            if *unmet == 0 {
                self.release(slice);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::data::settings::LimitSettings;

    fn slice(index: usize, needs: u16) -> Slice {
        let name = |index: usize| Name::new(format!("s{index}"));
        Slice {
            needs: (0..index).filter(|earlier| needs >> earlier & 1 == 1).map(name).collect(),
            judged: index.is_multiple_of(2),
            ..Slice::new(name(index), String::new(), LimitSettings::default().with_room_for(0), Default::default())
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_slice_runs_once_and_after_its_needs(needs in prop::collection::vec(any::<u16>(), 0..12), picks in any::<[u8; 32]>()) {
            let slices: Vec<_> = needs.iter().enumerate().map(|(index, &needs)| slice(index, needs)).collect();
            let hard = [Name::new("s3")];
            let mut schedule = Schedule::new(&Vec::from_iter(&slices), hard.to_vec());
            let (mut running, mut done) = (Vec::new(), Vec::new());
            for pick in picks.map(usize::from) {
                while let Some(attempt) = schedule.next(running.len()) {
                    running.push(attempt);
                }
                prop_assert!(running.len() < 2 || !running.iter().any(|attempt| attempt.alone));
                if running.is_empty() {
                    break;
                }
                let attempt = running.swap_remove(pick % running.len());
                prop_assert!(attempt.slice.needs.iter().all(|need| done.contains(need)) && !done.contains(&attempt.slice.id));
                if attempt.number == 1 && pick > 127 {
                    schedule.again(Attempt { number: 2, capable: true, alone: pick > 191, ..attempt });
                } else {
                    schedule.finished(&attempt.slice.id);
                    done.push(attempt.slice.id.clone());
                }
            }
            prop_assert_eq!(done.len(), slices.len());
        }
    }
}
