//! Reads and writes the fields that sealing adds to a frame.

use super::Flaw;
use super::fields::Fields;

pub(crate) const NUMBER_SIZE: usize = 8;
const TAG_SIZE: usize = 16;
/// A sealed payload has a number in front and a tag behind.
pub(crate) const OVERHEAD: usize = NUMBER_SIZE + TAG_SIZE;

pub(crate) type Tag = [u8; TAG_SIZE];

/// What opens a sealed body. Bodies have numbers of their own, since they are sealed before their places are known.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BodySeal {
    pub number: u64,
    pub tag: Tag,
}

/// The end of a sealed block's head, which ties the block's other parts to it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BlockSeals {
    pub body: BodySeal,
    pub recipe_tag: Option<Tag>,
}

impl BlockSeals {
    pub const fn size(has_recipe: bool) -> usize {
        NUMBER_SIZE + TAG_SIZE + if has_recipe { TAG_SIZE } else { 0 }
    }

    pub fn put(self, out: &mut Vec<u8>) {
        out.extend(self.body.number.to_le_bytes());
        out.extend([self.body.tag].into_iter().chain(self.recipe_tag).flatten());
    }

    /// The length of `bytes` tells whether there is a recipe.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Flaw> {
        let mut fields = Fields(bytes);
        Ok(Self { body: BodySeal { number: fields.u64()?, tag: fields.array()? }, recipe_tag: fields.array().ok() })
    }
}
