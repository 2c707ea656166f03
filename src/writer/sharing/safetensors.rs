//! Lines up the tensors of two safetensors files, which may hold them at different offsets.
//!
//! Such a file starts with the size of its header, as a u64. The header is a JSON object that gives each tensor's type,
//! shape and range in the bytes that follow. It is only a hint here: a wrong one only makes the archive larger.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use miniserde::Deserialize;

use super::pairing::Counterpart;

const MAX_HEADER_SIZE: u64 = 8 << 20;

/// A value in the header. The one named `__metadata__` is no tensor, and lacks these fields.
#[derive(Deserialize)]
struct Description {
    dtype: Option<String>,
    shape: Option<Vec<u64>>,
    data_offsets: Option<(u64, u64)>,
}

struct Tensor {
    name: String,
    /// Its type and its shape.
    form: (String, Vec<u64>),
    range: Range<u64>,
}

/// The tensors of one file, in the order of their offsets.
pub(crate) struct Tensors(Vec<Tensor>);

impl Tensors {
    /// Reads the header through `peek`, if the file has one.
    pub fn read(peek: &mut dyn FnMut(u64, &mut [u8]) -> bool) -> Option<Self> {
        let mut start = [0; 9];
        let [size @ .., first] = peek(0, &mut start).then_some(start)?;
        let size = Some(u64::from_le_bytes(size)).filter(|&size| first == b'{' && size <= MAX_HEADER_SIZE)?;
        let mut header = vec![0; size as usize];
        peek(8, &mut header).then_some(())?;
        let header: BTreeMap<String, Description> = miniserde::json::from_str(str::from_utf8(&header).ok()?).ok()?;

        let tensor = |(name, Description { dtype, shape, data_offsets })| {
            let [start, end] = <[u64; 2]>::from(data_offsets?).map(|offset| offset.checked_add(8 + size));
            Some(Tensor { name, form: dtype.zip(shape)?, range: start?..end? })
        };
        let mut tensors =
            Vec::from_iter(header.into_iter().filter_map(tensor).filter(|tensor| !tensor.range.is_empty()));
        tensors.sort_by_key(|tensor| tensor.range.start);
        tensors.is_sorted_by(|a, b| a.range.end <= b.range.start).then_some(Self(tensors))
    }

    /// Matches tensors by name, type and shape. A model with a new head often puts one more part before each name.
    /// `size` is that of the partner's file.
    pub fn counterparts(&self, partner: &Self, size: u64) -> Vec<Counterpart> {
        let names = |name: &'_ String| [Some(name.clone()), name.split_once('.').map(|(_, rest)| rest.into())];
        let mut theirs = HashMap::new();
        for choice in [1, 0] {
            let within = partner.0.iter().filter(|tensor| tensor.range.end <= size);
            theirs.extend(
                within.filter_map(|tensor| Some(((names(&tensor.name)[choice].take()?, &tensor.form), tensor))),
            );
        }

        let (mut found, mut last_type) = (Vec::<Counterpart>::new(), None);
        for Tensor { name, form, range } in &self.0 {
            let other = names(name).into_iter().flatten().find_map(|name| theirs.get(&(name, form)));
            let Some(other) = other.filter(|other| other.range.end - other.range.start == range.end - range.start)
            else {
                continue;
            };
            let has_same_type = last_type.replace(&form.0) == Some(&form.0);
            match found.last_mut() {
                Some(last)
                    if has_same_type
                        && [last.own.end, last.start + last.size()] == [range.start, other.range.start] =>
                {
                    last.own.end = range.end
                }
                _ => found.push(Counterpart { own: range.clone(), start: other.range.start }),
            }
        }
        found
    }
}
