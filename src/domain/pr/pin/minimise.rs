//! Delta debugging: shrinks a set for as long as it keeps a property.

use std::collections::HashSet;

use anyhow::Result;

/// `holds` is true of all `items` together, and answers nothing when it can tell no more. Whenever
/// the search ends, `holds` is true of what it returns. Trying complements as well as parts is what
/// finds items that work only together.
pub fn minimise<T: Clone>(
    items: Vec<T>,
    mut trials: usize,
    mut holds: impl FnMut(&[T]) -> Result<Option<bool>>,
) -> Result<Vec<T>> {
    let pick = |indices: &[usize]| indices.iter().map(|&index| items[index].clone()).collect::<Vec<_>>();
    let (mut set, mut parts, mut tried) = (Vec::from_iter(0..items.len()), 2, HashSet::new());
    'search: while set.len() > 1 {
        let whole = set.clone();
        let bounds = |part: usize| part * whole.len() / parts..(part + 1) * whole.len() / parts;
        let subsets = (0..parts).map(|part| (whole[bounds(part)].to_vec(), 2));
        let complements = (0..parts)
            .map(|part| ([&whole[..bounds(part).start], &whole[bounds(part).end..]].concat(), (parts - 1).max(2)));
        let mut smaller = None;
        for (candidate, next_parts) in
            subsets.chain(complements).filter(|(candidate, _)| tried.insert(candidate.clone()))
        {
            let Some(left) = trials.checked_sub(1) else { break 'search };
            trials = left;
            match holds(&pick(&candidate))? {
                None => break 'search,
                Some(false) => {}
                Some(true) => {
                    smaller = Some((candidate, next_parts));
                    break;
                }
            }
        }
        match smaller {
            Some(found) => (set, parts) = found,
            None if parts >= set.len() => break,
            None => parts = (parts * 2).min(set.len()),
        }
    }
    Ok(pick(&set))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn it_finds_exactly_the_items_that_are_needed(needed in prop::collection::btree_set(0..40usize, 1..4)) {
            let found = minimise(Vec::from_iter(0..40), usize::MAX, |set| Ok(Some(needed.iter().all(|item| set.contains(item))))).unwrap();
            prop_assert_eq!(found, Vec::from_iter(needed));
        }

        #[test]
        fn one_culprit_takes_logarithmic_trials(culprit in 0..1024usize) {
            prop_assert_eq!(minimise(Vec::from_iter(0..1024), 20, |set| Ok(Some(set.contains(&culprit)))).unwrap(), [culprit]);
        }

        #[test]
        fn what_it_returns_holds_however_early_it_stops(trials in 0..20usize, pair in (0..20usize, 0..20usize), culprit in 0..20usize) {
            let holds = |set: &[usize]| set.contains(&culprit) && set.contains(&pair.0) == set.contains(&pair.1);
            prop_assert!(holds(&minimise(Vec::from_iter(0..20), trials, |set| Ok(Some(holds(set)))).unwrap()));
        }
    }
}
