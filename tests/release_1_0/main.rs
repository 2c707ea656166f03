//! A program that was written against release 1.0.0: its library, commands, flags, exit statuses and JSON.
//!
//! This directory is frozen, and is never edited. If it stops compiling or passing, warpack has broken a promise to
//! its users, and warpack is what must change. Tests of later features go elsewhere.
//!
//! It shares no code with the other tests. It relies on no text that is meant for people, and it allows new items,
//! variants, fields and JSON keys.
#![allow(warnings, reason = "a later lint or deprecation must not call for an edit")]

mod commands;
mod json;
mod library;
mod signatures;
mod support;
