//! Finds the sources that are names of one file.

use std::collections::HashMap;

use blake3::Hash;

use crate::api::Result;
use crate::tree::scan::item::Item;
use crate::tree::scan::same_file::InodeNumbers;

/// Finds the hard links among `items`, as pairs of the index of a file's first name and that of a further name.
///
/// Where equal inode numbers prove nothing, the metadata and the content must be equal too. `hash_files` hashes the
/// items with the given numbers, and gives `None` for one that it cannot read.
pub(super) fn find(
    items: &[Item],
    hash_files: impl FnOnce(&[usize]) -> Result<Vec<Option<Hash>>>,
) -> Result<Vec<(usize, usize)>> {
    let linked = || items.iter().enumerate().filter(|(_, item)| item.has_other_names);
    let (mut inode_numbers, mut doubtful) = (InodeNumbers::default(), HashMap::<_, Vec<usize>>::new());
    for (number, item) in linked().filter(|(_, item)| item.is_file() && !inode_numbers.are_true_for(item)) {
        doubtful.entry(item.status.id).or_default().push(number);
    }
    let mut doubtful = Vec::from_iter(doubtful.into_values().filter(|names| names.len() > 1).flatten());
    doubtful.sort_unstable();
    let hashes: HashMap<usize, Option<Hash>> = doubtful.iter().copied().zip(hash_files(&doubtful)?).collect();

    let (mut first_names, mut links) = (HashMap::new(), Vec::new());
    for (number, item) in linked().filter(|(number, _)| hashes.get(number) != Some(&None)) {
        let evidence = || Box::new((item.status.metadata(), item.kind(), hashes.get(&number)));
        let key = (item.status.id, (!inode_numbers.are_true_for(item)).then(evidence));
        let first = *first_names.entry(key).or_insert(number);
        links.extend((first != number).then_some((first, number)));
    }
    Ok(links)
}
