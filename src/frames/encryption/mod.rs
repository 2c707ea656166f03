//! Encrypts frames. An age envelope holds the archive key, from which each archive derives its own frame key.

pub(crate) mod cipher;
pub(crate) mod envelope;
pub(crate) mod inherit;
mod unlock;
